//! Nanoseconds added to a context switch, on this machine's clock.

use super::redis;
use crate::bench::Bench;
use crate::report::Target::{TimesLess, TimesRow};
use crate::report::{Row, Target, Unit};
use crate::rig::switches::{Baseline, Game, Mode, Pace, Setting};
use crate::rig::{FOUR_EVENTS, has_pmu};

const TSC: &str = "msr/tsc/";

pub fn run(bench: &Bench) {
    let pace = Pace {
        rounds: bench.scaled(100),
        batches: 4,
        trips: 100,
        baseline: Baseline::Adjacent,
    };
    let measure = |rows: Vec<Row>, setting: Setting| {
        let tools = bench.modes_for(setting.crowd);
        bench.measure(rows, || setting.measure(&tools, pace));
    };
    let four = |game| Setting::new(FOUR_EVENTS, [game]);

    let games = [Game::across, Game::unwatched, Game::inside];
    let rows = vec![
        row("across", "across two cgroups", TimesLess(4.0)),
        row("unwatched", "between unwatched cgroups", TimesLess(5.0)),
        row("inside", "inside one cgroup", None),
    ];
    measure(rows, Setting::new(FOUR_EVENTS, games.map(|game| game())));
    let rows = vec![row("idle", "to and from idle", TimesLess(4.0))];
    measure(rows, four(Game::idle()));
    let rows = vec![row("disabled", "across, while disabled", None)];
    measure(rows, four(Game::across()).mode(Mode::Disabled));

    let rows = vec![row("across-tsc", "across, + 4 x msr/tsc/", TimesLess(2.0))];
    let events = [FOUR_EVENTS, TSC, TSC, TSC, TSC].join(",");
    match std::fs::exists("/sys/bus/event_source/devices/msr/events/tsc") {
        Ok(true) => measure(rows, Setting::new(&events, [Game::across()])),
        _ => bench.skip(rows, "this machine has no `msr/tsc/`"),
    }
    let rows = vec![row("pmu", "across, cycles and instructions", None)];
    match has_pmu() {
        true => measure(rows, Setting::new("cycles,instructions", [Game::across()])),
        false => bench.skip(rows, "this machine has no PMU"),
    }

    // A tenth of these figures is less than the clock's noise, so instructions decide the targets.
    for (row, setting) in growth(bench, |name, what, _| row(name, what, None)) {
        measure(vec![row], setting);
    }
    redis::run(bench);
}

/// The rows that show whether the cost grows with the depth or the number of cgroups.
pub fn growth(bench: &Bench, row: fn(&str, &str, Option<Target>) -> Row) -> [(Row, Setting); 4] {
    let like = |name: &str| Some(TimesRow(1.1, name.into()));
    let deep = |depth| Setting::new(FOUR_EVENTS, [Game::at_depth(depth)]);
    let among = |crowd| Setting::new(FOUR_EVENTS, [Game::across()]).crowd(crowd);
    let crowd = bench.scaled(10_000);
    let crowded = format!("across, {crowd} more cgroups");
    [
        (row("shallow", "across, at depth 2", None), deep(2)),
        (
            row("deep", "across, at depth 20", like("shallow")),
            deep(20),
        ),
        (row("few", "across, 10 more cgroups", None), among(10)),
        (row("many", &crowded, like("few")), among(crowd)),
    ]
}

fn row(name: &str, what: &str, target: impl Into<Option<Target>>) -> Row {
    Row::new(format!("switch/{name}"), what, Unit::Nanoseconds).target(target)
}
