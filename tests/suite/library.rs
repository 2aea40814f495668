//! The library's own interface, called in this process.

use std::collections::BTreeSet;
use std::sync::mpsc;

use ktally::{Builder, ErrorKind, Session, Snapshot, Subject};

use crate::support::{Backend, GETPPID, Need, Process, Scratch, Suite, machine, process, retry};

pub fn register(suite: &mut Suite) {
    suite.on_both(&[], only_the_enabled_region_of_this_thread_counts);
    suite.on_both(&[Need::Cgroups], cgroup_totals_grow_and_subtract);
    suite.test(
        &[Need::Cgroups, Need::Bpf],
        every_cgroup_has_its_own_count_and_ends_once,
    );
    suite.on_both(&[Need::Cgroups], any_snapshot_can_be_overwritten);
    suite.test(
        &[Need::Alone],
        threads_that_open_together_keep_libbpfs_logger,
    );
    suite.test(&[], errors_have_a_kind_to_match);
    suite.on_both(
        &[Need::Cgroups, Need::Alone],
        opening_and_closing_leaks_nothing,
    );
    suite.test(
        &[Need::Guest],
        every_combination_of_settings_passes_the_verifier,
    );
}

pub fn calls_on(backend: Backend) -> Builder {
    Session::builder().events(GETPPID).backend(match backend {
        Backend::Bpf => ktally::Backend::Bpf,
        Backend::Descriptors => ktally::Backend::Descriptors,
    })
}

fn snapshot_of(session: &mut Session) -> Snapshot {
    let snapshot = session.snapshot().unwrap();
    retry::abandon_if_hidden(&snapshot.losses);
    snapshot
}

fn values(snapshot: &Snapshot) -> Vec<u64> {
    snapshot
        .rows
        .iter()
        .map(|row| row.counts[0].unwrap().value)
        .collect()
}

fn threads_that_open_together_keep_libbpfs_logger() {
    let before = libbpf_rs::set_print(Some((libbpf_rs::PrintLevel::Debug, |_, _| {})));
    let open_often = || {
        for _ in 0..50 {
            // Whether this user may count does not matter.
            drop(Session::builder().events("cs:u").this_thread().open());
        }
    };
    std::thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(open_often)));
    let level = libbpf_rs::set_print(before).map(|(level, _)| level);
    assert_eq!(level, Some(libbpf_rs::PrintLevel::Debug));
}

fn only_the_enabled_region_of_this_thread_counts(backend: Backend) {
    let call =
        |times| (0..times).for_each(|_| _ = std::hint::black_box(rustix::process::getppid()));
    let (go, gone) = mpsc::channel();
    let bystander = std::thread::spawn(move || gone.recv().map(|()| call(500)));
    let mut session = calls_on(backend).this_thread().open().unwrap();
    call(11);
    session.enable().unwrap();
    call(7001);
    go.send(()).unwrap();
    bystander.join().unwrap().unwrap();
    session.disable().unwrap();
    call(13);
    session.enable().unwrap();
    call(313);
    let snapshot = snapshot_of(&mut session);
    assert_eq!(values(&snapshot), [7314]);
    assert_eq!(snapshot.rows[0].subject, Subject::Target);
}

fn cgroup_totals_grow_and_subtract(backend: Backend) {
    let top = Scratch::new();
    let a = top.child("a");
    let mut worker = Process::worker(&format!("join {a}"));
    let mut session = calls_on(backend)
        .cgroups([&a.name, &top.name])
        .open()
        .unwrap();
    session.enable().unwrap();
    worker.run("calls 7001");
    let first = snapshot_of(&mut session);
    worker.run("calls 313");
    let second = snapshot_of(&mut session);
    assert_eq!(values(&second), [7314, 7314]);
    assert_eq!(values(&second.since(&first)), [313, 313]);
    assert!(second.losses.is_empty(), "{:?}", second.losses);
}

fn any_snapshot_can_be_overwritten(backend: Backend) {
    let top = Scratch::new();
    let a = top.child("a");
    let mut worker = Process::worker(&format!("join {a}"));
    let narrow = calls_on(backend).cgroups([&a.name]);
    let wide = calls_on(backend).events("faults").per_cpu(true);
    let wide = wide.cgroups([&top.name, &a.name]);
    let mut sessions = [narrow, wide].map(|builder| builder.open().unwrap());
    sessions.iter_mut().for_each(|s| s.enable().unwrap());
    worker.run("calls 7001");
    sessions.iter_mut().for_each(|s| s.disable().unwrap());
    let mut reused = Snapshot::default();
    for turn in [0, 1, 1, 0] {
        let fresh = snapshot_of(&mut sessions[turn]);
        sessions[turn].snapshot_into(&mut reused).unwrap();
        assert_eq!(format!("{reused:?}"), format!("{fresh:?}"));
    }
    assert_eq!(values(&reused), [7001]);
}

fn every_cgroup_has_its_own_count_and_ends_once() {
    let top = Scratch::new();
    let builder = calls_on(Backend::Bpf).every_cgroup().forget_ended(true);
    let a = top.at("a");
    let mut worker = Process::worker(&format!("join {}", *top));
    let mut session = builder.open().unwrap();
    session.enable().unwrap();
    worker.run(&format!(
        "calls 313 mkdir {a} join {a} calls 7001 join {} rmdir {a}",
        *top
    ));
    let mut row_of = |name: &str| {
        let subject = Subject::Cgroup(name.into());
        let mut rows = snapshot_of(&mut session).rows.into_iter();
        rows.find(|row| row.subject == subject)
            .map(|row| (row.counts[0].unwrap().value, row.ended))
    };
    assert!(process::eventually(|| row_of(&a.name) == Some((7001, true))));
    assert_eq!(row_of(&a.name), None);
    assert_eq!(row_of(&top.name), Some((313, false)));
}

fn errors_have_a_kind_to_match() {
    let kind = |builder: Builder| builder.open().unwrap_err().kind();
    assert_eq!(
        kind(Session::builder().events("cycels")),
        ErrorKind::InvalidEvent
    );
    assert_eq!(
        kind(Session::builder().processes([0x7fff_fff0])),
        ErrorKind::NotFound
    );
    assert_eq!(
        kind(Session::builder().cgroups_matching(["["])),
        ErrorKind::InvalidInput
    );
    assert_eq!(
        kind(Session::builder().this_thread().per_cpu(true)),
        ErrorKind::InvalidInput
    );
    assert_eq!(
        kind(Session::builder().cpus(0..u32::MAX)),
        ErrorKind::InvalidInput
    );
}

/// `KTALLY_TEST_OPENS` sets the number of rounds.
fn opening_and_closing_leaks_nothing(backend: Backend) {
    let usual = if machine::is_guest() { 2 } else { 20 };
    let rounds = std::env::var("KTALLY_TEST_OPENS").map_or(usual, |n| n.parse().unwrap());
    let top = Scratch::new();
    let mut programs = BTreeSet::new();
    let mut round = |number: usize| {
        let builder = calls_on(backend).events("faults");
        let builder =
            [builder.clone().cgroups([&top.name]), builder.this_thread()][number % 2].clone();
        let mut session = builder.open().unwrap();
        session.enable().unwrap();
        assert_eq!(session.snapshot().unwrap().rows.len(), 1);
        for entry in std::fs::read_dir("/proc/self/fdinfo").unwrap() {
            let text = std::fs::read_to_string(entry.unwrap().path()).unwrap_or_default();
            programs.extend(machine::values(&text, "prog_id"));
        }
    };
    let held = || {
        let entries = |directory| std::fs::read_dir(directory).unwrap().count();
        let mappings = machine::read("/proc/self/maps")
            .matches("anon_inode")
            .count();
        [
            entries("/proc/self/fd"),
            entries("/proc/self/task"),
            mappings,
        ]
    };
    let before = held();
    (0..rounds).for_each(&mut round);
    assert!(
        process::eventually(|| held()
            .iter()
            .zip(before)
            .all(|(now, before)| *now <= before)),
        "{:?} after {before:?}",
        held()
    );
    // A map or a link outlives its descriptors only through a program.
    assert_eq!(programs.is_empty(), backend == Backend::Descriptors);
    let is_loaded = |id: &u64| libbpf_rs::Program::fd_from_id(*id as u32).is_ok();
    assert!(process::eventually(|| !programs.iter().any(is_loaded)));
}

fn every_combination_of_settings_passes_the_verifier() {
    let mut run = Process::start(&process::ktally("verify-bpf"));
    let combinations: BTreeSet<_> = (0..22).map(|_| run.line()).collect();
    let output = run.finish();
    assert_eq!((combinations.len(), output.status), (22, 0), "{output:?}");
}
