//! Commands, processes and threads: both back ends give the same, known counts.

use libbpf_rs::{MapCore, MapFlags, MapHandle};

use crate::support::machine::scaled;
use crate::support::process::workload;
use crate::support::retry::assert_roughly;
use crate::support::{Backend, GETPPID, Need, Process, Stat, Suite};

pub fn register(suite: &mut Suite) {
    let needs = &[Need::Root];
    suite.on_both(needs, children_and_their_children_are_counted);
    suite.on_both(needs, hundreds_of_brief_children_are_counted);
    suite.on_both(needs, a_worker_is_counted_after_the_main_thread_exits);
    suite.on_both(needs, counting_goes_on_after_an_exec_from_a_thread);
    suite.on_both(needs, nothing_is_counted_before_the_exec);
    suite.on_both(needs, no_inherit_leaves_children_and_threads_out);
    suite.on_both(
        needs,
        a_process_has_old_threads_new_threads_and_new_children,
    );
    suite.on_both(needs, a_thread_is_counted_without_its_siblings);
    suite.on_both(needs, each_thread_gets_its_own_row);
    suite.on_both(needs, hundreds_of_old_threads_are_each_counted_once);
    suite.on_both(needs, a_sleeping_process_has_no_counts);
    suite.on_both(needs, time_from_before_the_attach_is_not_counted);
    suite.test(&[Need::Bpf], the_b_modifier_counts_beside_plain_events);
    suite.test(&[Need::Bpf], a_full_task_table_is_reported);
}

/// A guest has no memory for 65,536 tasks, so keys that are no task's address take their places.
fn a_full_task_table_is_reported() {
    let mut worker = Process::worker("");
    let stat = Stat::calls(Backend::Bpf).with(&format!("-p {}", worker.pid()));
    let stat = stat.start();
    let ids = stat.process.bpf_ids("map_id").into_iter();
    let mut maps = ids.map(|id| MapHandle::from_map_id(id as u32).unwrap());
    let table = maps.find(|map| map.name() == "task_tags").unwrap();
    let room = table.max_entries() - table.keys().count() as u32;
    let mut bytes = vec![0; room as usize * 8];
    fastrand::fill(&mut bytes);
    let (values, any) = (&bytes[..room as usize * 4], MapFlags::ANY);
    table.update_batch(&bytes, values, room, any, any).unwrap();

    worker.run("calls 100 repeat 3 { fork { calls 7 } } wait");
    table.delete(&bytes[..8]).unwrap();
    worker.run("fork { calls 2000 } wait");
    let report = stat.stop();
    assert_eq!(report.counts(), [2100], "{report}");
    report.assert_says(&["3 tasks found the task table full", "--no-bpf-counters"]);
}

fn children_and_their_children_are_counted(backend: Backend) {
    let steps = "repeat 4 { fork { fork { calls 1000 } calls 1000 wait } } calls 1000 wait";
    Stat::calls(backend).run(steps).assert_counts(&[9000]);
}

fn hundreds_of_brief_children_are_counted(backend: Backend) {
    let children = scaled(500);
    let steps = format!("repeat {children} {{ fork {{ calls 100 }} }} wait");
    Stat::calls(backend)
        .run(&steps)
        .assert_counts(&[children * 100]);
}

fn a_worker_is_counted_after_the_main_thread_exits(backend: Backend) {
    let steps = "calls 1000 thread { repeat 10 { sleep 5 calls 1000 } } exit-thread";
    Stat::calls(backend).run(steps).assert_counts(&[11_000]);
}

fn counting_goes_on_after_an_exec_from_a_thread(backend: Backend) {
    let steps = "calls 1 thread { calls 20 exec { calls 300 fork { calls 4000 } wait } } wait";
    Stat::calls(backend).run(steps).assert_counts(&[4321]);
}

fn nothing_is_counted_before_the_exec(backend: Backend) {
    let stat = Stat::calls(backend).with("-e syscalls:sys_enter_execve,syscalls:sys_exit_execve");
    stat.run("calls 5").assert_counts(&[5, 0, 1]);
}

fn no_inherit_leaves_children_and_threads_out(backend: Backend) {
    let steps = "fork { calls 300 } thread { calls 20 } calls 4000 wait";
    Stat::calls(backend)
        .with("-i")
        .run(steps)
        .assert_counts(&[4000]);
}

/// A process whose second thread has started and obeys, and that thread's id. After `leave` the
/// main thread obeys.
fn two_threads() -> (Process, String) {
    let steps = "name main thread { name second say-tid obey } wait obey";
    let mut process = Process::start(&workload(steps));
    let tid = process.line();
    (process, tid)
}

fn a_process_has_old_threads_new_threads_and_new_children(backend: Backend) {
    let ((mut process, _), mut stranger) = (two_threads(), Process::worker(""));
    let stat = Stat::calls(backend)
        .with(&format!("-p {}", process.pid()))
        .start();
    process.run("calls 1");
    process.send("leave");
    process.run("calls 20 thread { calls 300 } wait fork { calls 4000 } wait");
    stranger.run("calls 50000");
    stat.stop().assert_counts(&[4321]);
}

fn a_thread_is_counted_without_its_siblings(backend: Backend) {
    let (mut process, tid) = two_threads();
    let stat = Stat::calls(backend).with(&format!("-t {tid}")).start();
    process.run("calls 4000 thread { calls 300 } wait");
    process.send("leave");
    process.run("calls 21");
    // The run ends by itself, because its one thread has.
    stat.finish().succeeded().assert_counts(&[4300]);
}

fn each_thread_gets_its_own_row(backend: Backend) {
    let (mut process, tid) = two_threads();
    let pid = process.pid();
    let stat = Stat::calls(backend)
        .with(&format!("--per-thread -p {pid}"))
        .start();
    process.run("calls 313");
    process.send("leave");
    process.run("calls 7000 thread { calls 1 } wait");
    let report = stat.stop();
    let mut rows: Vec<_> = report
        .rows
        .iter()
        .map(|row| (row.id.clone(), row.number()))
        .collect();
    rows.sort_by(|a, b| a.0.cmp(&b.0));
    let expected = [
        (format!("main-{pid}"), 7001.0),
        (format!("second-{tid}"), 313.0),
    ];
    assert_eq!(rows, expected, "{report}");
}

fn hundreds_of_old_threads_are_each_counted_once(backend: Backend) {
    const THREADS: usize = 300;
    // Each thread takes an empty line, and stays so that its row is printed.
    let mut process = Process::start(&workload(&format!(
        "repeat {THREADS} {{ thread {{ hear calls 7 say done sleep 3600000 }} }} say ready wait"
    )));
    process.expect("ready");
    let stat = Stat::calls(backend).with(&format!("--per-thread -p {}", process.pid()));
    let stat = stat.start();
    for _ in 0..THREADS {
        process.send("");
        process.expect("done");
    }
    let report = stat.stop();
    let counts = report.rows.iter().map(|row| row.number());
    let counts: Vec<_> = counts.filter(|&count| count > 0.0).collect();
    assert_eq!(counts, [7.0; THREADS], "{report}");
}

fn a_sleeping_process_has_no_counts(backend: Backend) {
    let sleeper = Process::worker("calls 5");
    sleeper.wait_until_asleep();
    let stat = Stat::calls(backend).with(&format!("-e task-clock,cs -p {}", sleeper.pid()));
    stat.run("calls 100").assert_counts(&[0, 0, 0]);
}

fn the_b_modifier_counts_beside_plain_events() {
    let stat = Stat::new(&format!("-e {GETPPID}:b,{GETPPID}"));
    let mut stat = stat.workload("obey").start();
    stat.process.run("calls 1000 fork { calls 313 } wait");
    assert!(
        !stat.process.bpf_ids("prog_id").is_empty(),
        "no BPF program is loaded"
    );
    stat.leave().assert_counts(&[1313, 1313]);
}

fn time_from_before_the_attach_is_not_counted(backend: Backend) {
    let mut process = Process::start(&workload(
        "fork { spin 400 say done } hear wait say reaped hear",
    ));
    process.expect("done");
    let options = format!(
        "{} -e user_time,system_time,cs -p {}",
        backend.flag(),
        process.pid()
    );
    let stat = Stat::new(&options).start();
    process.send("");
    process.expect("reaped");
    let report = stat.stop();
    assert_roughly!(
        report.sum("user_time", "") + report.sum("system_time", "") < 2e8,
        "{report}"
    );
}
