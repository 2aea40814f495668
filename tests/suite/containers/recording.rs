//! `record` and `serve --record`, and what `--replay` makes of their files.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::time::{Duration, SystemTime};

use ktally::recording::{Recording, Setup, Writer};
use ktally::{Count, Frame, FrameRow, RowId, Subject, Usage};
use rustix::process::Signal;
use serde_json::Value;
use tempfile::TempDir;

use super::tmux::Tmux;
use super::{NEEDS, Node};
use crate::support::process::{Output, eventually, ktally, workload};
use crate::support::retry::assert_roughly;
use crate::support::{Need, Process, Suite, machine};

pub fn register(suite: &mut Suite) {
    let with = |need| [&NEEDS[..], &[need]].concat();
    suite.test(
        &with(Need::Alone),
        a_replay_has_the_totals_and_the_culprit_that_were_seen_live,
    );
    suite.test(
        &NEEDS,
        a_killed_recorder_loses_under_five_seconds_and_goes_on,
    );
    suite.test(&with(Need::Guest), a_full_disk_leaves_a_gap);
    suite.test(&[], intervals_go_on_after_the_clock_was_set_back);
    suite.test(&with(Need::Tmux), top_moves_through_a_recording);
}

fn run(arguments: &str) -> Output {
    Process::start(&ktally(arguments)).finish_even_if_disturbed()
}

fn json_lines(text: &str) -> Vec<Value> {
    Vec::from_iter(text.lines().map(|line| serde_json::from_str(line).unwrap()))
}

/// A directory for a recording, inside one that anybody may enter.
fn place() -> (TempDir, String) {
    let outer = tempfile::tempdir().unwrap();
    fs::set_permissions(&outer, fs::Permissions::from_mode(0o755)).unwrap();
    let directory = format!("{}/recording", outer.path().display());
    (outer, directory)
}

fn end_of(directory: &str) -> Option<SystemTime> {
    Some(Recording::open(directory).ok()?.span().1)
}

/// Returns once the first frame is on disk.
fn start_recording(arguments: &str, directory: &str) -> Process {
    let before = end_of(directory);
    let recorder = Process::start(&ktally(&format!("{arguments} {directory}")));
    assert!(
        eventually(|| end_of(directory) > before),
        "{}",
        recorder.stderr()
    );
    recorder
}

fn stop(process: Process) -> Output {
    process.signal(Signal::INT);
    process.finish()
}

fn a_replay_has_the_totals_and_the_culprit_that_were_seen_live() {
    let (node, places) = (Node::new(), [place(), place()]);
    let (flag, cpu) = (node.flag(), machine::cpus()[0]);
    let [mut victim, mut hog] = ["shop/web/app", "ci/build/cc"]
        .map(|name| Process::worker(&format!("pin {cpu} join {} touch 1", node.container(name))));
    let recorders = [
        start_recording(&format!("record {flag} -I 200 -o"), &places[0].1),
        start_recording(&format!("serve {flag} --listen 0 --record"), &places[1].1),
    ];
    let live = format!("top {flag} --format json --cumulative -I 200 --pod web");
    let mut live = Process::start(&ktally(&live));
    live.line();
    hog.send("spin 100000");
    victim.run("touch 1000 spin 300");
    victim.wait_until_asleep();
    drop(hog);
    let done = jiff::Timestamp::now();
    let mut next = || loop {
        let line = json_lines(&live.line()).remove(0);
        if line["pod"] == "web" {
            return line;
        }
    };
    let time_of = |line: Value| line["time"].as_str().unwrap().parse::<jiff::Timestamp>();
    while time_of(next()).unwrap() <= done {}
    // A frame gets its time after its counts, so only the next one is sure to hold all the work.
    let seen = next();
    for recorder in recorders {
        assert_eq!(stop(recorder).status, 0);
    }
    let faults = seen["page_faults"].as_u64().unwrap();
    assert!((1000..1100).contains(&faults), "{seen}");
    assert_eq!([&seen["namespace"], &seen["container"]], ["shop", "app"]);
    // On a host that is busy with other work, that may be the culprit.
    assert_roughly!(
        seen["cause"] == "ci/build/cc" || !machine::is_guest(),
        "{seen}"
    );

    for (_, directory) in &places {
        let top = run(&format!(
            "top --replay {directory} --format json --cumulative --pod web"
        ));
        let replayed = json_lines(&top.stdout)
            .into_iter()
            .rfind(|line| line["pod"] == "web");
        let replayed = replayed.unwrap_or_else(|| panic!("{top:?}"));
        for field in ["page_faults", "context_switches", "cause"] {
            assert_eq!(replayed[field], seen[field], "{replayed} {seen}");
        }
        for field in ["cpu_seconds", "wait_seconds"] {
            let ratio = replayed[field].as_f64().unwrap() / seen[field].as_f64().unwrap();
            assert_roughly!((ratio - 1.0).abs() < 0.02, "{replayed} {seen}");
        }

        // Someone else, without any capability, reads a copy.
        for file in fs::read_dir(directory).unwrap() {
            std::os::unix::fs::chown(file.unwrap().path(), Some(65534), None).unwrap();
        }
        std::os::unix::fs::chown(directory, Some(65534), None).unwrap();
        let as_nobody = |arguments: String| {
            let command = [workload("user 65534 0 command"), ktally(&arguments)].concat();
            Process::start(&command).finish_even_if_disturbed()
        };
        let why = as_nobody(format!("why --replay {directory} --pod web --format json"));
        let why = json_lines(&why.stdout)
            .pop()
            .unwrap_or_else(|| panic!("{why:?}"));
        assert_eq!(
            [&why["causes"][0]["name"], &why["wait_seconds"]],
            [&seen["cause"], &replayed["wait_seconds"]]
        );
        let stat = as_nobody(format!(
            "stat --replay {directory} --from -1h --by namespace -e faults -x,"
        ));
        assert!(
            stat.stderr
                .contains(&format!("{faults},,page-faults,shop,")),
            "{stat:?}"
        );
    }
}

fn a_killed_recorder_loses_under_five_seconds_and_goes_on() {
    let ((_outer, directory), mut random) = (place(), fastrand::Rng::with_seed(18));
    for longest in [300, 5500] {
        let recorder = start_recording("record -I 100 -o", &directory);
        let second = run(&format!("record -n 1 -o {directory}"));
        assert!(
            second.status == 1 && second.stderr.contains("another ktally"),
            "{second:?}"
        );
        std::thread::sleep(Duration::from_millis(longest - random.u64(..300)));
        let killed = SystemTime::now();
        drop(recorder);
        let lost = (killed.duration_since(end_of(&directory).unwrap())).unwrap_or_default();
        assert_roughly!(lost < Duration::from_secs(5), "{lost:?} were lost");
    }
    let csv = run(&format!("top --replay {directory} --format csv"));
    assert_eq!(
        (
            csv.status,
            csv.stderr.matches("nothing was recorded from").count()
        ),
        (0, 1),
        "{}",
        csv.stderr
    );
    assert!(
        csv.stdout
            .starts_with("time,elapsed_seconds,name,namespace,pod,container,")
    );
    assert_eq!(csv.stdout.matches("elapsed_seconds").count(), 1);

    // Every event has a line, whether or not this machine can count it.
    let stat = run(&format!(
        "stat --replay {directory} -x, -e cycles,duration_time"
    ));
    let of_host = Vec::from_iter(stat.stderr.lines().filter(|line| line.contains(",(host),")));
    assert!(
        matches!(of_host[..], [_, length] if length.starts_with(char::is_numeric)),
        "{stat:?}"
    );

    for (arguments, message) in [
        (
            "stat -e cycles:k",
            "'cycles:k' was not recorded; choose among cpu-clock,",
        ),
        ("why --by process", "holds cgroups and no processes"),
        ("top --by process", "holds cgroups and no processes"),
        ("stat -p 1", "cannot be used with"),
        (
            "why --from 2001-01-01 --to +1h",
            "has no frame from 2001-01-01 00:00:00 to",
        ),
        ("top --from -1m --to -2m", "--to must be later than --from"),
        ("top --from soon", "write a time such as 03:00"),
    ] {
        let refused = run(&format!("{arguments} --replay {directory}"));
        assert!(
            refused.status != 0 && refused.stderr.contains(message),
            "{refused:?}"
        );
    }
}

fn a_full_disk_leaves_a_gap() {
    let (outer, directory) = place();
    let options = c"size=512k";
    rustix::mount::mount(
        "tmpfs",
        outer.path(),
        "tmpfs",
        rustix::mount::MountFlags::empty(),
        options,
    )
    .unwrap();
    // With this age, each file holds little more than a second.
    let recorder = start_recording("record -I 50 --max-age 10s -o", &directory);
    assert!(
        recorder
            .stderr()
            .contains("the disk has no room for 1.0 GiB")
    );
    let filler = outer.path().join("filler");
    fs::write(&filler, vec![1; 1 << 20]).unwrap_err();
    assert!(eventually(|| recorder.stderr().contains("No space left")));
    let (freed, end) = (SystemTime::now(), end_of(&directory));
    assert!(end.is_some());
    fs::remove_file(filler).unwrap();
    assert!(eventually(|| end_of(&directory) > Some(freed)));
    assert_eq!(stop(recorder).status, 1);
    let replayed = run(&format!("stat --replay {directory}"));
    assert!(
        replayed.status == 0 && !replayed.stderr.contains("damaged"),
        "{replayed:?}"
    );
    rustix::mount::unmount(outer.path(), rustix::mount::UnmountFlags::empty()).unwrap();
}

fn intervals_go_on_after_the_clock_was_set_back() {
    let (_outer, directory) = place();
    let plan = ktally::plan::Plan {
        events: ktally::event::Catalog::new(Default::default())
            .parse("cs")
            .unwrap(),
        ..Default::default()
    };
    let setup = Setup::new(&plan, &Default::default());
    let header = ktally::monitor::describe(&plan.events);
    let mut writer = Writer::open(directory.as_ref(), Default::default(), setup, &header).unwrap();
    for end in [1000, 1100, 500, 501] {
        let (time, length) = (
            SystemTime::UNIX_EPOCH + Duration::from_secs(end),
            Duration::from_secs(1),
        );
        let usage = Usage::new(length, vec![Some(Count::scaled(7, 1, 1))]);
        let row = FrameRow::new(RowId(0), Subject::Idle, Default::default(), usage);
        writer.add(Frame::new(time, length, vec![row])).unwrap();
    }
    writer.finish().unwrap();
    let stat = run(&format!("stat --replay {directory} -x, -I 1000"));
    let times = stat
        .stderr
        .lines()
        .filter_map(|line| line.split_once(".000000000,7,"));
    assert!(
        times
            .map(|(time, _)| time.trim())
            .eq(["1", "101", "102", "103"]),
        "{stat:?}"
    );
}

fn top_moves_through_a_recording() {
    let (_outer, directory) = place();
    assert_eq!(
        run(&format!("record -I 100 -n 12 -o {directory}")).status,
        0
    );
    let tmux = Tmux::start();
    let top = ktally(&format!("top --replay {directory} --cumulative -I 50")).join(" ");
    tmux.press(&[&top, "Enter"]);
    tmux.wait_for("p play");
    let seconds = |screen: &str| {
        screen
            .split_once(", all ")?
            .1
            .split_once(' ')?
            .0
            .parse::<f64>()
            .ok()
    };
    let first = seconds(&tmux.screen()).unwrap();
    tmux.press(&["$"]);
    tmux.wait_until(|screen| seconds(screen) >= Some(1.1));
    let last = seconds(&tmux.screen());
    tmux.press(&["0"]);
    tmux.wait_until(|screen| seconds(screen) == Some(first));
    tmux.press(&["p"]);
    tmux.wait_until(|screen| seconds(screen) == last && screen.contains("PAUSED"));
    tmux.press(&["q"]);
    tmux.wait_for("ready>");
}
