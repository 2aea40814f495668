//! The library's `Monitor`.

use std::time::Duration;

use ktally::{By, ErrorKind, Monitor, Usage};

use super::{NEEDS, Node};
use crate::support::process::eventually;
use crate::support::{GETPPID, Process, Suite};

pub fn register(suite: &mut Suite) {
    suite.test(&NEEDS, frames_have_names_counts_and_metrics);
    suite.test(&[], an_event_of_the_whole_machine_is_refused);
}

fn frames_have_names_counts_and_metrics() {
    let node = Node::new();
    let [app, job] = ["shop/web/app", "ci/build/cc"].map(|name| node.container(name));
    let mut monitor = Monitor::builder()
        .events(GETPPID)
        .define_metric("twice", &format!("2 * {}", GETPPID.replace(':', r"\:")))
        .host_root(node.files.path())
        .open()
        .unwrap();
    let calls = monitor.header().positions(GETPPID)[0];
    let inner = app.child("inner");
    let mut worker = Process::worker(&format!(
        "join {app} calls 20 join {inner} calls 300 join {job} calls 4000 join {}",
        *node.cgroups
    ));

    let frame = monitor.frame().unwrap();
    let groups = frame.groups(By::Container);
    let usage = |name: &str| -> &Usage {
        let group = groups.iter().find(|(key, _)| key.to_string() == name);
        &group.unwrap_or_else(|| panic!("no {name} in {groups:?}")).1
    };
    for (name, expected) in [("shop/web/app", 320), ("ci/build/cc", 4000)] {
        let usage = usage(name);
        assert_eq!(usage.count(calls).unwrap().value, expected);
        let clock = Duration::from_nanos(usage.count(0).unwrap().value);
        assert!(usage.cpu_time == clock && !clock.is_zero(), "{usage:?}");
        let twice = monitor.metric("twice", usage, frame.length);
        assert_eq!(twice, Some(2.0 * expected as f64));
    }

    // Later frames have only what changed.
    worker.run(&format!("join {inner} calls 5 join {}", *node.cgroups));
    std::fs::remove_dir(job.path()).unwrap();
    let mut rows = Vec::new();
    assert!(eventually(|| {
        let frame = monitor.frame().unwrap();
        let in_container = frame.rows.into_iter().filter(|row| {
            ["web", "build"].contains(&&*row.identity.pod.text()) && row.identity.is_container()
        });
        rows.extend(in_container.map(|row| {
            let calls = row.usage.count(calls).unwrap().value;
            (row.identity.container.to_string(), calls, row.is_last())
        }));
        rows.iter().any(|(.., is_last)| *is_last)
    }));
    rows.sort();
    assert_eq!(rows, [("app".into(), 5, false), ("cc".into(), 0, true)]);
}

fn an_event_of_the_whole_machine_is_refused() {
    let error = Monitor::builder()
        .events("duration_time")
        .open()
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidEvent, "{error}");
}
