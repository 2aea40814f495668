//! Counting a region of this process through the library.

use std::hint::black_box;
use std::panic::{AssertUnwindSafe, catch_unwind};

use ktally::{Session, Snapshot};

use crate::library::calls_on;
use crate::support::{Backend, GETPPID, Need, Suite, machine};

pub fn register(suite: &mut Suite) {
    suite.on_both(&[], measure_counts_its_closure_alone);
    suite.on_both(&[], this_thread_follows_spawned_threads_unless_told_not_to);
    suite.on_both(&[], an_unsupported_event_has_no_count);
    suite.test(&[], a_group_is_read_in_one_system_call);
    suite.test(&[Need::Root], a_group_is_read_at_one_instant);
    suite.test(&[Need::Root], a_group_is_exact_while_its_threads_exit);
}

/// No kernel has a software event with this number.
const UNSUPPORTED: &str = "software/config=9999,name=absent/";

fn call(times: u64) {
    (0..times).for_each(|_| _ = black_box(rustix::process::getppid()));
}

fn calls(snapshot: &Snapshot) -> u64 {
    snapshot.count(GETPPID).unwrap().value
}

fn measure_counts_its_closure_alone(backend: Backend) {
    let mut session = calls_on(backend).this_thread().open().unwrap();
    call(11);
    let (answer, first) = session.measure(|| (call(7001), 42).1).unwrap();
    call(13);
    let panics = || {
        call(5);
        std::panic::resume_unwind(Box::new(()))
    };
    assert!(catch_unwind(AssertUnwindSafe(|| session.measure(panics))).is_err());
    call(17);
    session.enable().unwrap();
    call(19);
    let ((), second) = session.measure(|| call(313)).unwrap();
    call(23);
    let total = session.snapshot().unwrap();
    assert_eq!((answer, calls(&first), calls(&second)), (42, 7001, 313));
    assert_eq!(calls(&total), 7001 + 5 + 19 + 313 + 23);
}

fn this_thread_follows_spawned_threads_unless_told_not_to(backend: Backend) {
    let counted = [true, false].map(|inherit| {
        let builder = calls_on(backend).events("faults").inherit(inherit);
        let region = || (call(313), std::thread::spawn(|| call(7001)).join().unwrap());
        let mut session = builder.this_thread().open().unwrap();
        calls(&session.measure(region).unwrap().1)
    });
    assert_eq!(counted, [7314, 313]);
}

fn an_unsupported_event_has_no_count(backend: Backend) {
    let builder = calls_on(backend).events(format!("{UNSUPPORTED},{{cs,{UNSUPPORTED}}}"));
    let mut session = builder.this_thread().open().unwrap();
    let ((), counted) = session.measure(|| call(7001)).unwrap();
    let row = &counted.rows[0];
    assert_eq!(counted.count_in(row, GETPPID).unwrap().value, 7001);
    assert_eq!(counted.position("absent"), Some(1));
    assert_eq!([row.counts[1], row.counts[3]], [None, None]);
    // `cs` is supported, but its group could not be opened.
    for name in ["absent", "cs", "never-asked-for"] {
        assert_eq!(
            [counted.count(name), counted.count_in(row, name)],
            [None; 2]
        );
    }
}

fn a_group_is_read_in_one_system_call() {
    let reads = || machine::values(&machine::read("/proc/thread-self/io"), "syscr").sum::<u64>();
    let reads_in = |action: &mut dyn FnMut()| {
        let before = reads();
        action();
        reads() - before
    };
    for list in ["{task-clock,cs,migrations,faults}", "task-clock,cs,faults"] {
        let builder = Session::builder().events(list);
        let mut session = builder.this_thread().open().unwrap();
        session.enable().unwrap();
        let with_snapshot = reads_in(&mut || _ = session.snapshot().unwrap());
        assert_eq!(with_snapshot - reads_in(&mut || ()), 1, "{list}");
        assert!(session.snapshot().unwrap().count("task-clock").is_some());
    }
}

/// Each read of a counter is itself a `read` call, so counters that were read in turn would differ.
fn a_group_is_read_at_one_instant() {
    let event = "syscalls:sys_enter_read";
    let builder = Session::builder().events(format!("{{{event},{event},{event}}}"));
    let mut session = builder.this_thread().open().unwrap();
    session.enable().unwrap();
    for reads in 1..=3 {
        let counts = &session.snapshot().unwrap().rows[0].counts;
        assert!(counts.iter().all(|count| count.unwrap().value == reads));
    }
}

/// A scope returns before its threads have left the kernel, so these reads race with their exits.
fn a_group_is_exact_while_its_threads_exit() {
    let builder = calls_on(Backend::Descriptors).events(GETPPID);
    let mut session = builder.this_thread().open().unwrap();
    session.enable().unwrap();
    for round in 1..=if machine::is_guest() { 50 } else { 1000 } {
        std::thread::scope(|scope| _ = scope.spawn(|| call(100)));
        for _ in 0..50 {
            let snapshot = session.snapshot().unwrap();
            let counts = [0, 1].map(|event| snapshot.rows[0].counts[event].unwrap().value);
            assert_eq!(counts, [100 * round; 2]);
            assert!(snapshot.losses.is_empty());
        }
    }
}
