//! A row for each process, however short it lives.

use std::collections::BTreeMap;
use std::time::Duration;

use ktally::plan::DEFAULT_MAX_PROCESSES;
use ktally::view::{History, Period, Record};
use ktally::{Monitor, WaitDetail};

use crate::support::cgroup::Cgroup;
use crate::support::process::eventually;
use crate::support::retry::assert_roughly;
use crate::support::{GETPPID, Need, Process, Scratch, Suite, machine, retry};

pub fn register(suite: &mut Suite) {
    let needs = &[Need::Cgroups, Need::Bpf, Need::Alone];
    suite.test(needs, short_processes_in_short_cgroups_are_exact);
    suite.test(needs, a_row_has_all_threads_both_pids_and_the_last_name);
    suite.test(needs, past_the_limit_the_rest_is_in_the_cgroups_row);
    suite.test(needs, a_process_is_named_as_the_culprit);
    suite.test(&[Need::Bpf, Need::Guest], kernel_threads_have_their_names);
}

struct Watch {
    monitor: Monitor,
    history: History,
}

impl Watch {
    fn start(limit: u32, waits: WaitDetail) -> Self {
        let builder = Monitor::builder().events(GETPPID).waits(waits);
        Self {
            monitor: builder.per_process(limit).open().unwrap(),
            history: History::default(),
        }
    }

    fn look(&mut self) {
        self.history.add(&self.monitor.frame().unwrap());
        retry::abandon_if_hidden(&self.history.losses());
    }

    fn records_in<'a>(&'a self, cgroup: &'a Cgroup) -> impl Iterator<Item = &'a Record> {
        let records = self.history.records();
        records.filter(|record| record.cgroup.as_bytes() == cgroup.name.as_bytes())
    }

    fn of_pid<'a>(&'a self, cgroup: &'a Cgroup, pid: u32) -> &'a Record {
        let has_pid = |record: &&Record| record.process.as_ref().is_some_and(|p| p.pid == pid);
        let found = Vec::from_iter(self.records_in(cgroup).filter(has_pid));
        assert_eq!(found.len(), 1, "{found:?}");
        found[0]
    }
}

fn calls(record: &Record) -> u64 {
    let count = record.usage(Period::Total).count(1);
    count.map_or(0, |count| count.value)
}

fn short_processes_in_short_cgroups_are_exact() {
    let (top, (jobs, each)) = (Scratch::new(), (100, machine::scaled(200)));
    let home = top.child("home");
    let mut watch = Watch::start(DEFAULT_MAX_PROCESSES, WaitDetail::Causes);
    let mut workers = [(); 2].map(|()| Process::worker(""));
    for job in 0..jobs {
        let (cgroup, worker) = (top.at(&format!("job{job}")), &mut workers[job % 2]);
        if job >= 2 {
            worker.expect("ok");
        }
        let forks = format!("repeat {each} {{ fork {{ calls {} }} }} wait", job + 1);
        worker.send(&format!(
            "mkdir {cgroup} join {cgroup} {forks} join {home} rmdir {cgroup}"
        ));
        if job % 10 == 0 {
            watch.look();
        }
    }
    workers.iter_mut().for_each(|worker| worker.expect("ok"));
    let prefix = top.at("job").name;
    let is_job = |record: &&Record| record.cgroup.as_bytes().starts_with(prefix.as_bytes());
    assert!(eventually(|| {
        watch.look();
        (watch.history.records().filter(is_job)).all(|record| record.ended)
    }));
    assert_eq!(watch.history.losses(), Default::default());
    let mut rows = BTreeMap::new();
    for record in watch.history.records().filter(is_job) {
        let exited = record.process.as_ref().is_some_and(|p| p.exited);
        if exited || calls(record) > 0 {
            let key = (record.cgroup.to_string(), exited, calls(record));
            *rows.entry(key).or_insert(0) += 1;
        }
    }
    let expected = (0..jobs as u64).map(|job| ((format!("{prefix}{job}"), true, job + 1), each));
    let expected = BTreeMap::from_iter(expected);
    let wrong = Vec::from_iter(rows.iter().filter(|(key, n)| expected.get(key) != Some(n)));
    assert!(rows.len() == jobs && wrong.is_empty(), "{wrong:?}");
}

fn a_row_has_all_threads_both_pids_and_the_last_name() {
    let top = Scratch::new();
    let (first, second) = (top.child("first"), top.child("second"));
    let mut worker = Process::worker(&format!("join {first} name before"));
    let mut watch = Watch::start(DEFAULT_MAX_PROCESSES, WaitDetail::Off);
    worker.run("calls 1 repeat 3 { thread { name other calls 10 } } wait");
    watch.look();
    let record = watch.of_pid(&first, worker.pid());
    let process = record.process.as_ref().unwrap();
    assert_eq!((calls(record), process.exited), (31, false));
    assert_eq!(process.command.to_string(), "before");
    assert_eq!(process.container_pid, worker.pid());

    worker.run(&format!("join {second} calls 200"));
    worker.run("fork { unshare pid name inner calls 3000 } wait");
    let pid = worker.pid();
    worker.send("command true");
    worker.finish();
    let has_exited = |record: &Record| record.process.as_ref().is_some_and(|p| p.exited);
    assert!(eventually(|| {
        watch.look();
        has_exited(watch.of_pid(&second, pid))
    }));
    let record = watch.of_pid(&second, pid);
    let command = record.process.as_ref().unwrap().command.to_string();
    assert_eq!((calls(record), &*command), (200, "true"));
    assert_eq!(calls(watch.of_pid(&first, pid)), 31);
    let inner = watch.records_in(&second).find(|r| calls(r) == 3000);
    let inner = inner.unwrap().process.as_ref().unwrap();
    assert_eq!((inner.container_pid, inner.pid > 1), (1, true));
    assert_eq!(inner.command.to_string(), "inner");
}

fn past_the_limit_the_rest_is_in_the_cgroups_row() {
    let (top, limit) = (Scratch::new(), 300);
    let mut worker = Process::worker(&format!("join {}", *top));
    let mut watch = Watch::start(limit, WaitDetail::Causes);
    worker.run("repeat 1000 { fork { calls 7 } wait }");
    watch.look();
    let processes = watch.history.records().filter(|r| r.process.is_some());
    assert!(processes.count() <= limit as usize);
    assert_eq!(watch.records_in(&top).map(calls).sum::<u64>(), 7000);
    assert!(watch.history.losses().processes_without_row >= 700);

    // The rows come back once the processes have been reported.
    assert!(eventually(|| {
        watch.look();
        worker.run("fork { calls 1234 } wait");
        watch.look();
        (watch.records_in(&top)).any(|record| record.process.is_some() && calls(record) == 1234)
    }));
}

fn a_process_is_named_as_the_culprit() {
    let top = Scratch::new();
    let steps = format!("pin {} join {}", machine::cpus()[0], *top);
    let [mut victim, mut hog, idler] = [(); 3].map(|()| Process::worker(&steps));
    victim.send("spin 1000000");
    hog.send("spin 1000000");
    let mut watch = Watch::start(DEFAULT_MAX_PROCESSES, WaitDetail::Causes);
    // An emulator takes tens of milliseconds over the first snapshot.
    watch.look();
    watch.history.restart();
    std::thread::sleep(Duration::from_secs(1));
    watch.look();
    let [victim, hog] = [victim, hog].map(|task| watch.of_pid(&top, task.pid()));
    let waits = victim.waits(Period::Total).unwrap();
    let blamed = waits.neighbours.iter().find(|(row, _)| *row == hog.id);
    let ran = hog.usage(Period::Total).cpu_time.as_nanos() as f64;
    let ratio = blamed.unwrap().1 as f64 / ran;
    assert_roughly!((0.95..1.05).contains(&ratio), "{ran}: {waits:?}");
    drop(idler);
}

fn kernel_threads_have_their_names() {
    let mut watch = Watch::start(DEFAULT_MAX_PROCESSES, WaitDetail::Off);
    // Moving a task to another CPU is the work of a kernel thread.
    let cpus = machine::cpus();
    let steps = format!("pin {} pin {}", cpus[0], cpus[cpus.len() - 1]);
    Process::worker(&steps);
    watch.look();
    let mut processes = (watch.history.records()).filter_map(|record| record.process.as_ref());
    assert!(processes.any(|process| process.command.as_bytes().starts_with(b"migration/")));
}
