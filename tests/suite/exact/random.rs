//! Seeded random histories, against a model that knows where every call was made.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use crate::support::cgroup::{self, Cgroup};
use crate::support::machine::{self, scaled};
use crate::support::{Backend, GETPPID, Need, Process, Running, Scratch, Stat, Suite};

pub fn register(suite: &mut Suite) {
    suite.on_both(&[Need::Cgroups], every_row_is_exact_after_a_random_history);
}

struct History {
    random: Rng,
    stat: Running,
    enabled: bool,
    live: BTreeSet<String>,
    /// Each worker, and the cgroup that it is in.
    workers: Vec<(Process, Cgroup)>,
    /// The calls made in each cgroup and below it while counting was enabled.
    truth: BTreeMap<String, u64>,
}

/// `KTALLY_TEST_SEED` chooses another history.
fn every_row_is_exact_after_a_random_history(backend: Backend) {
    let seed = std::env::var("KTALLY_TEST_SEED").map_or(1, |seed| seed.parse().unwrap());
    let top = Scratch::new();
    let below = ["a", "a/a", "a/b", "a/b/c", "b"].map(|name| top.child(name).name);
    let stat = Stat::calls(backend).with(&format!("-I 100 -a --for-each-cgroup ^{}", top.name));
    let mut history = History {
        random: Rng::with_seed(seed),
        stat: stat.start(),
        enabled: true,
        live: below.into_iter().chain([top.name.clone()]).collect(),
        workers: (0..3)
            .map(|_| (Process::worker(&format!("join {}", *top)), top.clone()))
            .collect(),
        truth: BTreeMap::new(),
    };
    for _ in 0..scaled(3000) {
        // The kernel's cgroup events cannot follow new cgroups, so there the tree stays as it is.
        if backend == Backend::Bpf && history.random.u8(..3) == 0 {
            history.change_tree(&top);
        } else {
            history.work();
        }
    }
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
        let parent = if parent.name.matches('/').count() < 4 {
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
                std::fs::remove_dir(Cgroup { name }.path()).unwrap();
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
        if self.enabled {
            let ends = charged.name.match_indices('/').map(|(end, _)| end);
            for end in ends.chain([charged.name.len()]) {
                *self.truth.entry(charged.name[..end].into()).or_default() += calls;
            }
        }
    }
}
