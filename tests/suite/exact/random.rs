//! Seeded random histories, against a model that knows where every call was made.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use rustix::process::Signal;
use tempfile::TempDir;

use crate::support::cgroup::{self, Cgroup, Shuffler};
use crate::support::machine::{self, scaled};
use crate::support::process::eventually;
use crate::support::{Backend, GETPPID, Need, Process, Running, Scratch, Stat, Suite};

pub fn register(suite: &mut Suite) {
    suite.on_both(&[Need::Cgroups], every_row_is_exact_after_a_random_history);
}

struct History {
    random: Rng,
    stat: Running,
    backend: Backend,
    enabled: bool,
    /// Only a guest has one.
    shuffler: Option<Shuffler>,
    flags: TempDir,
    live: BTreeSet<String>,
    /// Each worker, and the cgroup that it is in.
    workers: Vec<(Process, Cgroup)>,
    /// The last task that was killed. Dropping it waits for its end.
    killed: Option<Process>,
    /// The calls made in each cgroup and below it while counting was enabled.
    truth: BTreeMap<String, u64>,
}

/// `KTALLY_TEST_SEED` chooses another history.
fn every_row_is_exact_after_a_random_history(backend: Backend) {
    let seed = std::env::var("KTALLY_TEST_SEED").map_or(1, |seed| seed.parse().unwrap());
    // Controllers are switched in `outer`, which may hold no task for that.
    let outer = Scratch::new();
    let top = outer.child("top");
    let below = ["a", "a/a", "a/b", "a/b/c", "b"].map(|name| top.child(name).name);
    let stat = Stat::calls(backend).with(&format!("-I 100 -a --for-each-cgroup ^{}", top.name));
    let mut history = History {
        random: Rng::with_seed(seed),
        stat: stat.start(),
        backend,
        enabled: true,
        shuffler: machine::is_guest().then(|| Shuffler::new(&outer)),
        flags: tempfile::tempdir().unwrap(),
        live: below.into_iter().chain([top.name.clone()]).collect(),
        workers: (0..3)
            .map(|_| (Process::worker(&format!("join {top}")), top.clone()))
            .collect(),
        killed: None,
        truth: BTreeMap::new(),
    };
    for _ in 0..scaled(3000) {
        // The kernel's cgroup events cannot follow new cgroups, so there the tree stays as it is.
        if backend == Backend::Bpf && history.random.u8(..3) == 0 {
            history.change_tree(&top);
        } else if history.random.u8(..6) == 0 {
            history.disturb(&top);
        } else {
            history.work();
        }
    }
    history.stat.process.signal(Signal::CONT);
    let report = history.stat.stop();
    let mut counted = BTreeMap::new();
    for row in report
        .rows
        .iter()
        .filter(|row| row.event == GETPPID && row.number() > 0.0)
    {
        *counted.entry(row.cgroup.clone()).or_default() += row.number() as u64;
    }
    assert_eq!(counted, history.truth, "seed {seed}");
    report.assert_quiet();
}

impl History {
    fn any_cgroup(&mut self) -> Cgroup {
        let name = self.random.choice(&self.live).unwrap().clone();
        Cgroup { name }
    }

    /// Makes a child, or removes it if it is there and unused. Few names make them come back.
    fn change_tree(&mut self, top: &Cgroup) {
        let parent = self.any_cgroup();
        let parent = if parent.name.matches('/').count() < 5 {
            &parent
        } else {
            top
        };
        let child = parent.at(self.random.choice(["a", "b", "c"]).unwrap());
        if self.live.insert(child.name.clone()) {
            return std::fs::create_dir(child.path()).unwrap();
        }
        let inside = |name: &String| name.starts_with(&child.name);
        if !self.workers.iter().any(|(_, home)| inside(&home.name)) {
            for name in self.live.iter().rev().filter(|name| inside(name)).cloned() {
                // A thread can be joined before it has left its cgroup.
                let path = Cgroup { name }.path();
                assert!(
                    eventually(|| std::fs::remove_dir(&path).is_ok()),
                    "{path:?}"
                );
            }
            self.live.retain(|name| !inside(name));
        }
    }

    fn work(&mut self) {
        let (elsewhere, calls) = (self.any_cgroup(), self.random.u64(1..500));
        let index = self.random.usize(..self.workers.len());
        let (worker, home) = &mut self.workers[index];
        let mut charged = home.clone();
        match self.random.u8(..16) {
            0 => {
                self.enabled = !self.enabled;
                self.stat.process.signal(Signal::CONT);
                return self
                    .stat
                    .control(if self.enabled { "enable" } else { "disable" });
            }
            1..=3 => {
                worker.wait_until_asleep();
                elsewhere.admit(worker.pid());
                *home = elsewhere;
                return;
            }
            4..=7 => {
                worker.run(&format!("calls {calls} join {elsewhere}"));
                *home = elsewhere;
            }
            8 => worker.run(&format!("fork {{ calls {calls} }} wait")),
            9 => worker.run(&format!("thread {{ calls {calls} }} wait")),
            10 if !cgroup::is_v1() => {
                worker.run(&format!("fork-into {elsewhere} {{ calls {calls} }} wait"));
                charged = elsewhere;
            }
            11 => {
                let cpu = self.random.choice(machine::cpus()).unwrap();
                worker.run(&format!("pin {cpu} calls {calls}"));
            }
            _ => worker.run(&format!("calls {calls}")),
        }
        self.note_calls(&charged, calls);
    }

    fn note_calls(&mut self, cgroup: &Cgroup, calls: u64) {
        if self.enabled {
            let ends = cgroup.name.match_indices('/').map(|(end, _)| end);
            for end in ends.chain([cgroup.name.len()]).skip(1) {
                *self.truth.entry(cgroup.name[..end].into()).or_default() += calls;
            }
        }
    }

    /// What a busy host does to its tasks, and to ktally.
    fn disturb(&mut self, top: &Cgroup) {
        let index = self.random.usize(..self.workers.len());
        match self.random.u8(..8) {
            0 => self.stat.process.signal(Signal::STOP),
            1 => self.stat.process.signal(Signal::CONT),
            2 | 3 => {
                if let Some(shuffler) = &mut self.shuffler {
                    shuffler.shuffle(self.workers[index].0.pid());
                }
            }
            4 if self.backend == Backend::Bpf => self.kill_a_large_container(top),
            _ => self.move_while_running(index),
        }
    }

    fn move_while_running(&mut self, index: usize) {
        let (to, flag) = (self.any_cgroup(), self.flags.path().join("moved"));
        let [before, after] = [(); 2].map(|()| self.random.u64(1..500));
        let (worker, home) = &mut self.workers[index];
        let shown = flag.display();
        worker.send(&format!(
            "calls {before} say spinning spin-until {shown} calls {after}"
        ));
        worker.expect("spinning");
        to.admit(worker.pid());
        std::fs::write(&flag, "").unwrap();
        worker.expect("ok");
        std::fs::remove_file(flag).unwrap();
        let from = std::mem::replace(home, to.clone());
        self.note_calls(&from, before);
        self.note_calls(&to, after);
    }

    /// The next steps reuse its row, while it may still be exiting.
    fn kill_a_large_container(&mut self, top: &Cgroup) {
        let (container, pages) = (top.child("large"), scaled(20_000));
        let task = Process::worker(&format!("join {container} touch {pages} calls 77"));
        task.signal(Signal::KILL);
        assert!(eventually(|| std::fs::remove_dir(container.path()).is_ok()));
        self.note_calls(&container, 77);
        self.killed = Some(task);
    }
}
