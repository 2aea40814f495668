//! What it costs to record a node of 110 busy pods once a second, beside `atop -w`.

use std::fs;
use std::time::{Duration, Instant};

use ktally::recording::{Recording, Replay};

use crate::bench::Bench;
use crate::options::output_of;
use crate::report::Target::{AtMost, TimesLess};
use crate::report::{Cells, Column, Row, Unit};
use crate::rig::contest::{Contender, Summary, interleave, once};
use crate::rig::tree::Tree;
use crate::rig::usage;
use crate::support::{Process, process};

const PODS: usize = 110;
/// One file of a recording, so that its names and its totals weigh what they do in a day.
const SECONDS: usize = 300;

pub fn run(bench: &Bench) {
    let row = |name, what, unit| Row::new(format!("wide/record{name}"), what, unit);
    let rows = [
        row(
            "",
            "`record`, CPU time a second, 110 busy pods",
            Unit::Nanoseconds,
        )
        .target(TimesLess(2.0)),
        row("-disk", "its disk space an hour", Unit::Bytes).target(TimesLess(2.0)),
        row("-row", "the same for each row that ran", Unit::Bytes).target(AtMost(32.0)),
        row(
            "-open",
            "opening the last frame of a file, in a day's recording",
            Unit::Nanoseconds,
        )
        .target(AtMost(200e6)),
        row("-day", "the totals of that day", Unit::Nanoseconds).target(AtMost(5e9)),
    ];
    bench.measure(rows, || record(bench));
}

fn record(bench: &Bench) -> Vec<Cells> {
    let (tree, seconds) = (Tree::with(PODS), bench.scaled(SECONDS));
    // Each wakes about fifty times a second, so that they wait behind each other in ever new orders.
    let pod = |number| {
        let (work, pause) = (30_000 + 300 * number, 10 + number % 20);
        let steps = format!("repeat 1000000 {{ instructions {work} sleep {pause} }}");
        Process::start(&process::workload(&format!(
            "join {} {steps}",
            tree.leaf(number)
        )))
    };
    let _pods = Vec::from_iter((0..PODS).map(pod));

    let (directory, file) = (tree.file("recording"), tree.file("atop"));
    let mut tools = vec![bench.ktally(&format!("record -o {directory}"))];
    if output_of("atop", &["-V"]).is_ok() {
        // Otherwise atop would switch process accounting on for the whole machine.
        let arguments = format!("ATOPACCT= atop -w {file} 1");
        tools.push(Contender::new(Column::Atop, "env", &arguments));
    }
    // They run together, so that both see the same machine. Their start is not timed.
    let running = Vec::from_iter(tools.iter().map(|who| Process::start(&who.command(""))));
    let cpu_times = || Vec::from_iter(running.iter().map(|tool| usage::cpu_time(tool.pid())));
    std::thread::sleep(Duration::from_secs(2));
    let before = cpu_times();
    std::thread::sleep(Duration::from_secs(seconds as u64 - 3));
    let times = Vec::from_iter(cpu_times().into_iter().zip(before));

    let mut ended = running.into_iter().zip(times);
    let mut rows = once(&tools, |who| {
        let (tool, (after, before)) = ended.next().unwrap();
        tool.signal(rustix::process::Signal::INT);
        tool.finish_even_if_disturbed();
        let bytes = match who.column {
            Column::Ktally => size_of_directory(&directory),
            _ => fs::metadata(&file).unwrap().len(),
        } as f64;
        let per_row = bytes / rows_that_ran(&directory) as f64;
        let hours = (seconds - 1) as f64 / 3600.0;
        vec![
            (after - before) / (seconds - 3) as f64,
            bytes / hours,
            per_row,
        ]
    });
    rows[2].remove(&Column::Atop);
    rows.extend(replay_a_day(bench, &tree, &directory));
    rows
}

/// The day is made of links to the first pair of files.
fn replay_a_day(bench: &Bench, tree: &Tree, directory: &str) -> Vec<Cells> {
    let day = tree.file("day");
    fs::create_dir(&day).unwrap();
    for number in 1..=86_400 / SECONDS {
        for kind in ["frames", "totals"] {
            let path = |directory: &str, number| format!("{directory}/ktally-{number:010}.{kind}");
            fs::hard_link(path(directory, 1), path(&day, number)).unwrap();
        }
    }
    let (from, to) = Recording::open(&day).unwrap().span();
    let last = to.duration_since(from).unwrap().as_secs() - 2;
    let commands = [
        format!("top -n 1 --from +{last}s"),
        "stat --log-fd 1".into(),
    ];
    interleave(&[bench.ktally("")], 3, Summary::Best, |who| {
        let times = commands.iter().map(|command| {
            let command = who.command(&format!("{command} --replay {day} --by cgroup"));
            let start = Instant::now();
            let output = Process::start(&command).finish_even_if_disturbed();
            assert!(output.stdout.contains(&tree.name), "left pods out");
            start.elapsed().as_nanos() as f64
        });
        times.collect()
    })
}

fn size_of_directory(directory: &str) -> u64 {
    let files = fs::read_dir(directory).unwrap();
    files.map(|f| f.unwrap().metadata().unwrap().len()).sum()
}

fn rows_that_ran(directory: &str) -> usize {
    let mut replay = Replay::new(Recording::open(directory).unwrap(), &[]);
    let frames = Vec::from_iter(std::iter::from_fn(|| replay.frame()).map(|frame| {
        let rows = frame.rows.iter();
        rows.filter(|row| !row.usage.cpu_time.is_zero()).count()
    }));
    assert!(frames[frames.len() / 2] >= PODS, "left pods out");
    frames.into_iter().sum()
}
