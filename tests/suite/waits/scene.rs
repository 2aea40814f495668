//! Cgroups with busy tasks, and a session that watches them wait.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use ktally::{RowId, Session, Snapshot, Subject, WaitDetail, Waits};

use crate::support::cgroup::{self, Cgroup};
use crate::support::process::eventually;
use crate::support::retry::assert_roughly;
use crate::support::{Need, Process, Scratch, machine, retry};

pub const NEEDS: [Need; 4] = [Need::Cgroups, Need::Bpf, Need::Alone, Need::TwoCpus];
/// How long a scene is watched.
pub const LENGTH: Duration = Duration::from_millis(1000);

/// Its tasks end with it.
pub struct Scene {
    pub tasks: Vec<Process>,
    /// Under version 1, its cgroups in the hierarchy of the `cpu` controller, parents first.
    cpu_cgroups: Vec<PathBuf>,
    pub top: Scratch,
}

impl Scene {
    pub fn new() -> Self {
        Self {
            tasks: Vec::new(),
            cpu_cgroups: Vec::new(),
            top: Scratch::new(),
        }
    }

    /// The CPU that the scenes fight over, and another.
    pub fn cpus() -> [usize; 2] {
        let cpus = machine::cpus();
        [cpus[cpus.len() - 1], cpus[0]]
    }

    /// Starts a task in a cgroup, on the contested CPU unless its steps say otherwise.
    pub fn start(&mut self, name: &str, steps: &str) -> Cgroup {
        let cgroup = self.top.child(name);
        let mut task = Process::worker(&format!("pin {} join {cgroup}", Self::cpus()[0]));
        if cgroup::is_v1() && !self.cpu_cgroups.is_empty() {
            machine::write(self.cpu_directory(name).join("cgroup.procs"), task.pid());
        }
        task.send(steps);
        self.tasks.push(task);
        cgroup
    }

    pub fn busy(&mut self, name: &str) -> Cgroup {
        self.start(name, "spin 1000000")
    }

    /// Where the `cpu` controller's files of a cgroup are. For guests.
    fn cpu_directory(&mut self, name: &str) -> PathBuf {
        assert!(machine::is_guest());
        let v1 = machine::mounts("cgroup", Some("cpu")).pop();
        let root = v1.as_deref().or(cgroup::hierarchy()).unwrap();
        let mut directory = root.to_owned();
        for part in [&*self.top.name].into_iter().chain(name.split('/')) {
            if v1.is_none() {
                machine::write(directory.join("cgroup.subtree_control"), "+cpu");
            }
            directory.push(part);
            if std::fs::create_dir(&directory).is_ok() && v1.is_some() {
                self.cpu_cgroups.push(directory.clone());
            }
        }
        directory
    }

    /// Limits a cgroup to a share of a CPU, before any task is started. Gives its `cpu.stat`.
    pub fn limit(&mut self, name: &str, percent: u32) -> PathBuf {
        let (directory, quota) = (self.cpu_directory(name), percent * 1000);
        match cgroup::is_v1() {
            true => machine::write(directory.join("cpu.cfs_quota_us"), quota),
            false => machine::write(directory.join("cpu.max"), format!("{quota} 100000")),
        }
        directory.join("cpu.stat")
    }
}

impl Drop for Scene {
    fn drop(&mut self) {
        self.tasks.clear();
        for directory in self.cpu_cgroups.iter().rev() {
            eventually(|| std::fs::remove_dir(directory).is_ok());
        }
    }
}

pub struct Watch(Session);

impl Watch {
    fn open(detail: WaitDetail) -> Self {
        let builder = Session::builder().events("cpu-clock,wait_time,throttled_time");
        Self(builder.every_cgroup().waits(detail).open().unwrap())
    }

    pub fn paused() -> Self {
        Self::open(WaitDetail::Causes)
    }

    pub fn resume(&mut self) {
        self.0.enable().unwrap();
    }

    pub fn start(detail: WaitDetail) -> Self {
        let mut watch = Self::open(detail);
        watch.resume();
        watch
    }

    /// Watches for as long as `work` takes.
    pub fn during(work: impl FnOnce()) -> Seen {
        let watch = Self::start(WaitDetail::Causes);
        work();
        watch.finish()
    }

    pub fn for_a_while() -> Seen {
        Self::during(|| std::thread::sleep(LENGTH))
    }

    pub fn finish(mut self) -> Seen {
        self.0.disable().unwrap();
        let seen = self.look();
        for (id, waits) in &seen.0.waits {
            let row = seen.0.rows.iter().find(|row| row.id == *id).unwrap();
            let counts = [1, 2].map(|event| row.counts[event].unwrap().value);
            assert_eq!(
                counts,
                [waits.total(), waits.throttled],
                "{row:?} {waits:?}"
            );
        }
        seen
    }

    /// The waits since the last look, and the counts since the start.
    pub fn look(&mut self) -> Seen {
        let snapshot = self.0.snapshot().unwrap();
        retry::abandon_if_hidden(&snapshot.losses);
        assert!(snapshot.losses.is_empty(), "{:?}", snapshot.losses);
        Seen(snapshot)
    }
}

/// All figures are in milliseconds.
pub struct Seen(pub Snapshot);

pub fn ms(ns: u64) -> f64 {
    ns as f64 / 1e6
}

impl Seen {
    pub fn id(&self, cgroup: &Cgroup) -> RowId {
        let subject = Subject::Cgroup(cgroup.name.as_str().into());
        let row = self.0.rows.iter().find(|row| row.subject == subject);
        row.unwrap_or_else(|| panic!("no row for {cgroup}")).id
    }

    /// For how long each CPU was counted. Starting and stopping take a while on a busy machine.
    pub fn elapsed(&self) -> f64 {
        let clocks = self.0.rows.iter().map(|row| row.counts[0].unwrap().value);
        ms(clocks.sum()) / machine::cpus().len() as f64
    }

    pub fn ran(&self, cgroup: &Cgroup) -> f64 {
        let row = self.0.rows.iter().find(|row| row.id == self.id(cgroup));
        ms(row.unwrap().counts[0].unwrap().value)
    }

    pub fn waits(&self, cgroup: &Cgroup) -> Waits<RowId> {
        let found = self.0.waits.iter().find(|(id, _)| *id == self.id(cgroup));
        found.map(|(_, waits)| waits.clone()).unwrap_or_default()
    }

    pub fn blame(&self, victim: &Cgroup, culprit: &Cgroup) -> f64 {
        let neighbours = BTreeMap::from_iter(self.waits(victim).neighbours);
        ms(neighbours.get(&self.id(culprit)).copied().unwrap_or(0))
    }

    /// Demands a value within 5 % of the truth, or within 1 % of the scene for a small one.
    #[track_caller]
    pub fn assert_near(&self, victim: &Cgroup, value: f64, truth: f64) {
        let is_near = (value - truth).abs() <= (0.05 * truth).max(0.01 * self.elapsed());
        let (waits, elapsed) = (self.waits(victim), self.elapsed());
        assert_roughly!(is_near, "{value} for {truth} in {elapsed} ms: {waits:?}");
    }
}
