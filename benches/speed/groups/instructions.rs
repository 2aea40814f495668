//! Instructions added to a context switch, in guests whose nanosecond is one instruction.

use std::path::Path;
use std::time::Duration;

use super::switch::growth;
use crate::bench::Bench;
use crate::guest::{self, COUNTING_MACHINE, Programs, RUNQLAT};
use crate::report::Target::{AboveEmpty, AboveRow, AtMost, TimesLess};
use crate::report::{Cells, Column, Row, Target, Unit};
use crate::rig::FOUR_EVENTS;
use crate::rig::contest::Contender;
use crate::rig::switches::{Baseline, Game, Mode, Pace, Setting};

/// For the kernel's work after booting, and for its hooks to come off after the previous tool. An idle
/// guest's clock jumps, so this takes no real time.
const SETTLING: Duration = Duration::from_secs(8);
/// With more cgroups perf needs minutes to start under emulation.
const MOST_CGROUPS_FOR_PERF: usize = 1000;
const PACE: Pace = Pace {
    rounds: 1,
    batches: 40,
    trips: 10,
    baseline: Baseline::Best,
};

/// One long batch. Under a cap, most switches read no counter, so only the mean says what they cost.
const SUSTAINED_PACE: Pace = Pace {
    batches: 1,
    trips: 40_000,
    ..PACE
};
/// The model adds nothing to a switch when it is steady.
const MODEL_MACHINE: &str = "6.12 --pmu intel --pmu-setting steady=1";
const HARDWARE_EVENTS: &str = "cycles,instructions,cache-misses,branch-misses";
/// What Datadog measured for a read that traps, on Graviton2 in AWS.
const TRAPPING_READ_NS: u32 = 485;

type Part = (Vec<Row>, Setting);

pub fn run(bench: &Bench) {
    let (native, model, arm64) = (native_parts(bench), model_parts(), vec![arm64_part()]);
    if bench.options.in_guest {
        for (rows, setting) in native.into_iter().chain(model).chain(arm64) {
            bench.measure(rows, || measure(bench, &setting));
        }
        return;
    }

    let rows_of = |parts: Vec<Part>| -> Vec<_> { parts.into_iter().flat_map(|p| p.0).collect() };
    let in_guest = |rows: Vec<Row>, machine: &str, programs: Programs| {
        let machine = format!("{machine} {COUNTING_MACHINE}");
        let measure = || guest::measure(bench, &rows, &machine, &programs);
        bench.measure(rows.clone(), measure);
    };
    in_guest(
        rows_of(native),
        &bench.options.kernel,
        Programs::native(bench),
    );
    match cfg!(target_arch = "x86_64") {
        true => in_guest(rows_of(model), MODEL_MACHINE, Programs::native(bench)),
        false => bench.skip(rows_of(model), "the model PMU needs an x86-64 host"),
    }

    let rows = rows_of(arm64);
    if rows.iter().any(|row| bench.selects(&row.name)) {
        match Programs::arm64(bench) {
            Ok(programs) => in_guest(rows, "6.1 --arch arm64", programs),
            Err(reason) => bench.skip(rows, reason.lines().last().unwrap_or_default()),
        }
    }
}

fn measure(bench: &Bench, setting: &Setting) -> Vec<Cells> {
    std::thread::sleep(SETTLING);
    if setting.mode == Mode::Sustained {
        let mut tools = bench.bpf_modes();
        tools[0] = bench.ktally("serve");
        return setting.measure(&tools, SUSTAINED_PACE);
    }
    if setting.mode == Mode::Waits {
        let mut tools = vec![bench.ktally("serve --waits causes")];
        let runqlat = Contender::new(Column::Runqlat, RUNQLAT, "");
        tools.extend(Path::new(RUNQLAT).exists().then_some(runqlat));
        return setting.measure(&tools, PACE);
    }
    if let Mode::By(_) = setting.mode {
        return setting.measure(&[bench.ktally("stat")], PACE);
    }
    let mut tools = bench.all_modes();
    if setting.crowd > MOST_CGROUPS_FOR_PERF {
        tools.truncate(1);
    }
    setting.measure(&tools, PACE)
}

fn native_parts(bench: &Bench) -> Vec<Part> {
    let games = [Game::across, Game::idle, Game::unwatched, Game::inside];
    let cgroups = vec![
        row("across", "across two cgroups", TimesLess(8.0)),
        row("idle", "to and from idle", TimesLess(4.0)),
        row("unwatched", "between unwatched cgroups", TimesLess(5.0)),
        row("inside", "inside one cgroup", AboveEmpty(60.0)),
    ];
    let disabled = vec![row("disabled", "across, while disabled", AboveEmpty(40.0))];
    let task_games = [Game::half_watched(), Game::inside(), Game::unwatched()];
    let tasks = vec![
        row("task-across", "-p: to or from the target", TimesLess(3.0)),
        row("task-inside", "-p: within the target", TimesLess(3.0)),
        row("task-unwatched", "-p: between other tasks", TimesLess(3.0)),
    ];
    let wait_games = [Game::across(), Game::ring(16), Game::ring(64)];
    let waits = vec![
        row(
            "waits",
            "`serve` with waits, and the wake-up",
            AtMost(700.0),
        ),
        row("waits-16", "the same, 16 runnable cgroups", AtMost(1200.0)),
        row("waits-64", "the same, 64: the worst case", None),
    ];
    let by_process = vec![
        row(
            "process",
            "`--by process`, across",
            AboveRow(200.0, "across".into()),
        ),
        row(
            "process-inside",
            "the same, inside one cgroup",
            AboveRow(200.0, "across".into()),
        ),
    ];
    let four = |games: &[Game]| Setting::new(FOUR_EVENTS, games);
    let mut parts = vec![
        (cgroups, four(&games.map(|game| game()))),
        (disabled, four(&[Game::across()]).mode(Mode::Disabled)),
        (tasks, four(&task_games).mode(Mode::Tasks)),
        (waits, four(&wait_games).mode(Mode::Waits)),
        (
            by_process,
            four(&[Game::across(), Game::inside()]).mode(Mode::By("process")),
        ),
    ];
    let growth = growth(bench, row);
    parts.extend(growth.map(|(row, setting)| (vec![row], setting)));
    parts
}

fn model_parts() -> Vec<Part> {
    let eight = |game| Setting::new(&format!("{FOUR_EVENTS},{HARDWARE_EVENTS}"), [game]);
    let trapping = || eight(Game::across()).read_ns(TRAPPING_READ_NS);
    let in_user_mode = format!("{FOUR_EVENTS},{}:u", HARDWARE_EVENTS.replace(',', ":u,"));
    let rows = [
        row(
            "model-across",
            "across, + 4 hardware events",
            TimesLess(3.0),
        ),
        row("model-shallow", "the same, at depth 2", TimesLess(3.0)),
        row("model-trap", "across, and their reads trap", None),
        row("model-serve", "the same, under `serve`", TimesLess(6.0)),
        row("model-idle", "idle, + 4 of them in user mode", None),
    ];
    let settings = [
        eight(Game::across()),
        eight(Game::at_depth(2)),
        trapping(),
        trapping().mode(Mode::Sustained),
        Setting::new(&in_user_mode, [Game::idle()]),
    ];
    rows.map(|row| vec![row])
        .into_iter()
        .zip(settings)
        .collect()
}

fn arm64_part() -> Part {
    let row = row("arm64", "across, cycles and instructions", TimesLess(2.0));
    let setting = Setting::new("cycles,instructions", [Game::across()]);
    (vec![row], setting)
}

fn row(name: &str, what: &str, target: impl Into<Option<Target>>) -> Row {
    Row::new(format!("instructions/{name}"), what, Unit::Instructions).target(target)
}
