//! The events that ktally measures itself: elapsed, user and system time, and constants.

use std::cell::LazyCell;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use super::descendants::Descendants;
use super::open::Member;
use super::part::{Needs, Part};
use super::totals::{LineId, Totals};
use crate::event::{Source, Tool};
use crate::host::cpus::CpuSet;
use crate::host::process::{self, CpuTimes};
use crate::host::sysfs;
use crate::metric::known_constants;
use crate::model::error::Result;
use crate::model::plan::{Target, TaskSet};
use crate::model::snapshot::{Count, Subject};

/// An attached task's times cannot be read after it has exited, so they are read this often.
const POLL_PERIOD: Duration = Duration::from_millis(20);
/// With very many tasks, the pause between polls grows, so that polling takes at most 1/N of the time.
const POLL_DUTY: u32 = 50;

pub(super) struct Tools {
    events: Vec<(usize, Tool)>,
    /// The line, position and value of each constant; no value if the machine does not say.
    constants: Vec<(LineId, usize, Option<u64>)>,
    clock: Clock,
    /// Whether to report the command's times, once a command has been started.
    follows_command: bool,
    /// The last times of each CPU or task.
    seen: FxHashMap<u32, CpuTimes>,
    /// The elapsed time that has been added to the totals.
    reported: Duration,
    enabled: bool,
}

/// Where user and system time come from.
enum Clock {
    Unused,
    Cpus(LineId, Option<CpuSet>),
    Command {
        line: LineId,
        pid: u32,
        /// From `wait4`.
        last_word: Option<CpuTimes>,
    },
    Processes {
        line: LineId,
        pids: Vec<u32>,
    },
    /// Processes and what they start.
    Descendants(LineId, Descendants),
    Threads(Vec<(LineId, u32)>),
}

impl Tools {
    /// Call it after the other parts, which make the threads' lines.
    pub fn open(target: &Target, members: &[Member], totals: &mut Totals) -> Self {
        let tool = |member: &Member| match member.event.source {
            Source::Tool(tool) => Some((member.index, tool)),
            _ => None,
        };
        let events: Vec<_> = members.iter().filter_map(tool).collect();
        let has_times = events
            .iter()
            .any(|(_, tool)| matches!(tool, Tool::User | Tool::System));
        let follows_command = match target {
            Target::Tasks(tasks) => matches!(tasks.which, TaskSet::Command),
            // Cgroups and BPF programs have no rusage of their own.
            Target::Cgroups(_) | Target::BpfPrograms(_) => true,
            Target::Cpus(_) => false,
        };
        Self {
            constants: constants(&events, target, totals),
            events,
            clock: if has_times {
                Clock::of(target, totals)
            } else {
                Clock::Unused
            },
            follows_command: follows_command && has_times,
            seen: FxHashMap::default(),
            reported: Duration::ZERO,
            enabled: false,
        }
    }

    /// Reads the times, and adds their growth to the totals if counting is enabled.
    fn poll(&mut self, totals: &mut Totals) {
        for (line, cpu, key, now) in self.clock.read() {
            let before = self.seen.entry(key).or_insert(now.unwrap_or_default());
            let now = now.unwrap_or(*before);
            let growth = [0, 1].map(|i| now[i].saturating_sub(before[i]));
            *before = [0, 1].map(|i| now[i].max(before[i]));
            let [user, system] = if self.enabled {
                growth
            } else {
                CpuTimes::default()
            };
            let counts = self.events.iter().filter_map(|&(event, tool)| match tool {
                Tool::User => Some((event, count(user))),
                Tool::System => Some((event, count(system))),
                Tool::Duration | Tool::Constant(_) => None,
            });
            if let Some(cpu) = cpu {
                totals.note_cpu(cpu, counts.clone().map(|(event, _)| event));
            }
            // Where CPUs are kept apart, a command's times go in the first CPU's row.
            totals.add(line, cpu.or(totals.first_cpu(line)), counts);
        }
    }

    fn polls(&self) -> bool {
        matches!(
            self.clock,
            Clock::Processes { .. } | Clock::Descendants(..) | Clock::Threads(_)
        )
    }
}

impl Clock {
    fn of(target: &Target, totals: &mut Totals) -> Self {
        let Target::Tasks(tasks) = target else {
            return Self::Cpus(totals.line(Subject::Target), target.cpus().cloned());
        };
        match &tasks.which {
            TaskSet::Command => Self::Unused,
            _ if tasks.per_thread => Self::Threads(totals.thread_lines()),
            TaskSet::All => Self::Cpus(totals.line(Subject::Target), None),
            TaskSet::Processes(pids) if tasks.inherit => {
                Self::Descendants(totals.line(Subject::Target), Descendants::new(pids))
            }
            TaskSet::Processes(pids) => Self::Processes {
                line: totals.line(Subject::Target),
                pids: pids.clone(),
            },
            TaskSet::Threads(tids) => {
                let line = totals.line(Subject::Target);
                Self::Threads(tids.iter().map(|&tid| (line, tid)).collect())
            }
        }
    }

    /// For each CPU or task: its line, CPU and number, and its times unless it has gone.
    fn read(&mut self) -> Vec<(LineId, Option<u32>, u32, Option<CpuTimes>)> {
        match self {
            Self::Unused => Vec::new(),
            Self::Cpus(line, cpus) => (process::cpu_times().into_iter())
                .filter(|(cpu, _)| cpus.as_ref().is_none_or(|cpus| cpus.contains(*cpu)))
                .map(|(cpu, times)| (*line, Some(cpu), cpu, Some(times)))
                .collect(),
            &mut Self::Command {
                line,
                pid,
                last_word,
            } => {
                let times = last_word.or_else(|| process::process_times(pid, true));
                vec![(line, None, pid, times)]
            }
            Self::Descendants(line, all) => vec![(*line, None, 0, Some(all.read()))],
            Self::Processes { line, pids } => (pids.iter())
                .map(|&pid| (*line, None, pid, process::process_times(pid, false)))
                .collect(),
            Self::Threads(threads) => (threads.iter())
                .map(|&(line, tid)| (line, None, tid, process::thread_times(tid)))
                .collect(),
        }
    }
}

/// Constants belong to the whole run, and not to a cgroup or thread.
fn constants(
    events: &[(usize, Tool)],
    target: &Target,
    totals: &mut Totals,
) -> Vec<(LineId, usize, Option<u64>)> {
    let known = LazyCell::new(|| known_constants(&sysfs(), target));
    let constant = |&(event, tool): &(usize, Tool)| {
        let Tool::Constant(name) = tool else {
            return None;
        };
        let value = known.get(name).map(|&value| value as u64);
        totals.event_mut(event).supported = value.is_some();
        Some((totals.line(Subject::Target), event, value))
    };
    events.iter().filter_map(constant).collect()
}

/// As in perf, a tool event's run time is its value.
fn count(time: Duration) -> Count {
    let nanoseconds = time.as_nanos() as u64;
    Count::scaled(nanoseconds, nanoseconds, nanoseconds)
}

impl Part for Tools {
    fn set_enabled(&mut self, enabled: bool, totals: &mut Totals) -> Result<()> {
        // A command that counts from its start has no earlier times to leave out.
        if !(enabled && self.enabled) {
            self.poll(totals);
        }
        self.enabled = enabled;
        Ok(())
    }

    fn read(&mut self, totals: &mut Totals) -> Result<()> {
        if self.enabled || self.seen.is_empty() {
            self.poll(totals);
        }
        let growth = count(totals.elapsed - self.reported);
        self.reported = totals.elapsed;
        for &(event, tool) in &self.events {
            if tool == Tool::Duration {
                totals.add_everywhere(event, growth);
            }
        }
        for &(line, event, value) in &self.constants {
            totals.clear_level(event);
            let count = Count::scaled(value.unwrap_or(0), growth.enabled, growth.running);
            totals.add(line, totals.first_cpu(line), [(event, count)]);
        }
        Ok(())
    }

    fn watch_command(&mut self, pid: u32, enable: bool, totals: &mut Totals) -> Result<()> {
        if !self.follows_command {
            return Ok(());
        }
        let line = totals.line(Subject::Target);
        self.clock = Clock::Command {
            line,
            pid,
            last_word: None,
        };
        self.seen = [(pid, CpuTimes::default())].into_iter().collect();
        self.enabled = enable;
        if !enable {
            self.poll(totals);
        }
        Ok(())
    }

    fn command_exited(&mut self, times: CpuTimes) {
        if let Clock::Command { last_word, .. } = &mut self.clock {
            *last_word = Some(times);
        }
    }

    fn needs(&self) -> Result<Needs> {
        Ok(Needs {
            timer: self.polls(),
            ..Needs::default()
        })
    }

    fn service(&mut self, totals: &mut Totals) -> Result<Option<Instant>> {
        if !self.polls() {
            return Ok(None);
        }
        let start = Instant::now();
        if self.enabled {
            self.poll(totals);
        }
        Ok(Some(start + POLL_PERIOD.max(start.elapsed() * POLL_DUTY)))
    }
}
