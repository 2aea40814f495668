//! Instructions added to a context switch, in guests whose nanosecond is one instruction.

use std::time::Duration;

use super::switch::growth;
use crate::bench::Bench;
use crate::report::Target::{AboveEmpty, TimesLess};
use crate::report::{Row, Target, Unit};
use crate::rig::FOUR_EVENTS;
use crate::rig::guest::{self, COUNTING_MACHINE, Programs};
use crate::rig::switches::{Baseline, Game, Mode, Pace, Setting};

/// The kernel's work after booting; an idle guest's clock jumps, so this takes no real time.
const SETTLING: Duration = Duration::from_secs(8);
/// With more cgroups perf needs minutes to start under emulation.
const MOST_CGROUPS_FOR_PERF: usize = 1000;
const PACE: Pace = Pace {
    rounds: 1,
    batches: 40,
    trips: 10,
    baseline: Baseline::Best,
};

type Part = (Vec<Row>, Setting);

pub fn run(bench: &Bench) {
    let (native, arm64) = (native_parts(bench), vec![arm64_part()]);
    if bench.options.in_guest {
        std::thread::sleep(SETTLING);
        for (rows, setting) in native.into_iter().chain(arm64) {
            let mut tools = bench.all_modes();
            if setting.crowd > MOST_CGROUPS_FOR_PERF {
                tools.truncate(1);
            }
            bench.measure(rows, || setting.measure(&tools, PACE));
        }
        return;
    }

    let rows_of = |parts: Vec<Part>| -> Vec<_> { parts.into_iter().flat_map(|p| p.0).collect() };
    let in_guest = |rows: Vec<Row>, machine: String, programs: Programs| {
        let measure = || guest::measure(bench, &rows, &machine, &programs);
        bench.measure(rows.clone(), measure);
    };
    let machine = format!("{} {COUNTING_MACHINE}", bench.options.kernel);
    in_guest(rows_of(native), machine, Programs::native(bench));

    let rows = rows_of(arm64);
    if rows.iter().any(|row| bench.options.selects(&row.name)) {
        match Programs::arm64(bench) {
            Ok(programs) => in_guest(
                rows,
                format!("6.1 --arch arm64 {COUNTING_MACHINE}"),
                programs,
            ),
            Err(reason) => bench.skip(rows, reason.lines().last().unwrap_or_default()),
        }
    }
}

fn native_parts(bench: &Bench) -> Vec<Part> {
    let games = [Game::across, Game::idle, Game::unwatched, Game::inside];
    let cgroups = vec![
        row("across", "across two cgroups", TimesLess(8.0)),
        row("idle", "to and from idle", TimesLess(4.0)),
        row("unwatched", "between unwatched cgroups", TimesLess(5.0)),
        row("inside", "inside one cgroup", AboveEmpty(40.0)),
    ];
    let disabled = vec![row("disabled", "across, while disabled", AboveEmpty(40.0))];
    let task_games = [Game::half_watched(), Game::inside(), Game::unwatched()];
    let tasks = vec![
        row("task-across", "-p: to or from the target", TimesLess(3.0)),
        row("task-inside", "-p: within the target", TimesLess(3.0)),
        row("task-unwatched", "-p: between other tasks", TimesLess(3.0)),
    ];
    let four = |games: &[Game]| Setting::new(FOUR_EVENTS, games);
    let mut parts = vec![
        (cgroups, four(&games.map(|game| game()))),
        (disabled, four(&[Game::across()]).mode(Mode::Disabled)),
        (tasks, four(&task_games).mode(Mode::Tasks)),
    ];
    let growth = growth(bench, row);
    parts.extend(growth.map(|(row, setting)| (vec![row], setting)));
    parts
}

fn arm64_part() -> Part {
    let row = row("arm64", "across, cycles and instructions", TimesLess(2.0));
    let setting = Setting::new("cycles,instructions", [Game::across()]);
    (vec![row], setting)
}

fn row(name: &str, what: &str, target: impl Into<Option<Target>>) -> Row {
    Row::new(format!("instructions/{name}"), what, Unit::Instructions).target(target)
}
