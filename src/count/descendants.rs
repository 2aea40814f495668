//! The CPU time of attached processes together with the processes that they start.
//!
//! When a process is reaped, the kernel adds its times to its parent's total for children. Part of them
//! has already been counted by polling, or dates from before the attach, and is subtracted again.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::host::process::{self, CpuTimes};

pub(super) struct Descendants {
    /// Parents before their children.
    members: Vec<Member>,
    total: CpuTimes,
}

struct Member {
    pid: u32,
    parent: Option<u32>,
    /// False for a child from before the attach.
    is_counted: bool,
    own: CpuTimes,
    reaped: CpuTimes,
    /// The part of the next growth of `reaped` that must not be counted.
    seen_of_ended: CpuTimes,
}

impl Descendants {
    pub fn new(pids: &[u32]) -> Self {
        // A parent nearly always has the lower id.
        let roots: BTreeSet<_> = pids.iter().copied().filter_map(process::leader).collect();
        let mut this = Self {
            members: Vec::from_iter(roots.into_iter().map(|pid| Member::new(pid, None, true))),
            total: CpuTimes::default(),
        };
        this.poll(false);
        this.total = CpuTimes::default();
        this
    }

    /// The times since the attach.
    pub fn read(&mut self) -> CpuTimes {
        self.poll(true);
        self.total
    }

    fn poll(&mut self, count_new: bool) {
        let mut known: FxHashSet<_> = self.members.iter().map(|member| member.pid).collect();
        // Parents are read first. So if a parent's times include a child's, that child is then found to
        // have ended.
        let mut readings = Vec::new();
        while let Some(&Member {
            pid, is_counted, ..
        }) = self.members.get(readings.len())
        {
            readings.push(process::own_and_reaped_times(pid));
            // The times of processes that an uncounted child starts are added to that child's when it
            // reaps them.
            for child in is_counted
                .then(|| process::children(pid))
                .into_iter()
                .flatten()
            {
                if known.insert(child) {
                    self.members.push(Member::new(child, Some(pid), count_new));
                } else if !count_new
                    && let Some(attached) = self.members.iter_mut().find(|m| m.pid == child)
                {
                    attached.parent = Some(pid);
                }
            }
        }
        let mut ended = FxHashMap::<_, CpuTimes>::default();
        let mut readings = readings.into_iter().rev();
        self.members.reverse();
        self.members.retain_mut(|member| {
            let children = ended.remove(&Some(member.pid)).unwrap_or_default();
            let Some([own, reaped]) = readings.next().flatten() else {
                let seen = [member.own, member.reaped, member.seen_of_ended, children];
                let of_parent = ended.entry(member.parent).or_default();
                *of_parent = seen.into_iter().fold(*of_parent, plus);
                return false;
            };
            let gained = minus(minus(reaped, member.reaped), member.seen_of_ended);
            if member.is_counted {
                let growth = plus(minus(own, member.own), minus(gained, children));
                self.total = plus(self.total, growth);
            }
            // A child that ended after its parent was read appears in the parent's times at the next
            // poll, if the parent reaps it.
            member.seen_of_ended = minus(children, gained);
            (member.own, member.reaped) = (own, reaped);
            true
        });
        self.members.reverse();
    }
}

impl Member {
    fn new(pid: u32, parent: Option<u32>, is_counted: bool) -> Self {
        let [own, reaped, seen_of_ended] = Default::default();
        Self {
            pid,
            parent,
            is_counted,
            own,
            reaped,
            seen_of_ended,
        }
    }
}

fn plus(a: CpuTimes, b: CpuTimes) -> CpuTimes {
    [0, 1].map(|i| a[i] + b[i])
}

fn minus(a: CpuTimes, b: CpuTimes) -> CpuTimes {
    [0, 1].map(|i| a[i].saturating_sub(b[i]))
}
