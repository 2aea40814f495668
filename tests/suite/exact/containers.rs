//! ktally inside a container: other namespaces, and other mounts.

use crate::support::cgroup::hierarchy;
use crate::support::{Backend, Need, Process, Scope, Scratch, Stat, Suite, Target, machine};

pub fn register(suite: &mut Suite) {
    let followed = &[Scope::Command, Scope::Cgroup];
    suite.in_scopes(followed, &[], counts_in_a_pid_namespace_without_bpffs);
    suite.on_both(&[Need::Root], process_ids_are_those_of_ktallys_namespace);
    suite.on_both(
        &[Need::Cgroup2],
        cgroup_names_are_those_of_ktallys_namespace,
    );
    suite.on_both(&[Need::Cgroups], the_hosts_tree_may_be_mounted_elsewhere);
}

fn counts_in_a_pid_namespace_without_bpffs(target: &Target) {
    let mounts = machine::mounts("bpf", None);
    let unmounts: String = mounts
        .iter()
        .map(|dir| format!(" unmount {}", dir.display()))
        .collect();
    let stat = target.calls().after(&format!("unshare pid {unmounts}"));
    stat.run("calls 9000 fork { calls 1000 } wait")
        .assert_counts(&[10_000]);
}

fn process_ids_are_those_of_ktallys_namespace(backend: Backend) {
    let dir = tempfile::tempdir().unwrap();
    let [go, done] = ["go", "done"].map(|name| dir.path().join(name).display().to_string());
    // ktally is process 1 of the namespace, and the child that it inherits is process 2.
    let stat = Stat::calls(backend).with("-p 2").after(&format!(
        "mkfifo {go} mkfifo {done} unshare pid fork {{ await {go} calls 10000 signal {done} hear }}"
    ));
    stat.run(&format!("calls 7 signal {go} await {done}"))
        .assert_counts(&[10_000]);
}

fn cgroup_names_are_those_of_ktallys_namespace(backend: Backend) {
    let top = Scratch::new();
    let (container, mount) = (top.child("container"), hierarchy().unwrap().display());
    let (inside, outside) = (container.child("app"), top.child("app"));
    let stat = Stat::calls(backend)
        .with("-a --for-each-cgroup app,/")
        .after(&format!(
            "join {container} unshare cgroup unshare mount unmount {mount} mount cgroup2 {mount}"
        ));
    let stat = stat.start();
    Process::worker(&format!(
        "join {inside} calls 7001 join {container} calls 313 join {outside} calls 5"
    ));
    stat.stop().assert_counts(&[7001, 7314]);
}

fn the_hosts_tree_may_be_mounted_elsewhere(backend: Backend) {
    let (top, dir) = (Scratch::new(), tempfile::tempdir().unwrap());
    let (container, app) = (top.child("container"), top.child("app"));
    let (mount, elsewhere) = (hierarchy().unwrap().display(), dir.path().display());
    let options = format!(
        "-a --cgroup-root {elsewhere} --for-each-cgroup ^{}",
        app.name
    );
    let stat = Stat::calls(backend).with(&options).after(&format!(
        "join {container} unshare mount bind {mount} {elsewhere} unmount {mount} unshare cgroup"
    ));
    let stat = stat.start();
    let mut worker = Process::worker(&format!("join {app} calls 7001"));
    if backend == Backend::Descriptors {
        return stat.stop().assert_counts(&[7001]);
    }
    let late = app.child("late");
    worker.run(&format!("join {late} calls 313"));
    let report = stat.stop();
    report.assert_counts(&[7314, 313]);
    assert_eq!(report.rows[1].cgroup, late.name);
}
