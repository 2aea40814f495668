//! The workload does what the other tests rely on, by the kernel's own books.

use crate::support::{Need, Process, Scratch, Suite, machine};

pub fn register(suite: &mut Suite) {
    suite.test(&[], each_touched_page_faults_once);
    suite.test(
        &[Need::Cgroups],
        a_scratch_cgroup_goes_with_all_that_is_in_it,
    );
}

fn each_touched_page_faults_once() {
    let mut worker = Process::worker("touch 1 touch 1");
    let before = worker.minor_faults();
    worker.run("touch 2000");
    let faults = worker.minor_faults() - before;
    assert!((2000..2010).contains(&faults), "{faults}");
}

fn a_scratch_cgroup_goes_with_all_that_is_in_it() {
    let scratch = Scratch::new();
    let (top, inner) = (scratch.path(), scratch.child("a/b"));
    let worker = Process::worker(&format!("join {inner}"));
    let members = machine::read(inner.path().join("cgroup.procs"));
    assert_eq!(members, worker.pid().to_string());
    drop(scratch);
    assert!(!top.exists());
    assert_eq!(worker.finish().status, 137);
}
