//! Counts our own cgroup with BPF, and compares that with the scheduler's figure in `cpu.stat`.

use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};

use super::finding::{Finding, Verdict};
use super::machine_times::MachineTimes;
use super::spin::spin;
use crate::args::CgroupFlags;
use crate::process::cgroup::own_cgroup;
use crate::wording::Worded;
use ktally::Name;
use ktally::Session;
use ktally::host::Hierarchy;
use ktally::host::{number_after, path_of};
use ktally::{Snapshot, Subject};

const WORK: Duration = Duration::from_millis(200);
/// `cpu.stat` lags by up to one timer tick for each CPU that the cgroup is running on.
const LONGEST_TICK_MS: f64 = 10.0;
const TOLERANCE: f64 = 0.05;
/// The root's `cpu.stat` is sampled at timer ticks, so one comparison can be unlucky.
const ATTEMPTS: usize = 3;

/// CPU times in milliseconds.
#[derive(Clone, Copy, Debug)]
struct Comparison {
    counted: f64,
    /// By `cpu.stat`, read just inside and just outside the time that was counted.
    inside: f64,
    outside: f64,
    /// What `cpu.stat` may leave out: see [`MachineTimes::taken_since`].
    taken: f64,
    elapsed: f64,
}

pub(super) fn check(hierarchy: &Hierarchy, cgroups: &CgroupFlags) -> Vec<(&'static str, Finding)> {
    let mut session = match open(cgroups) {
        Ok(session) => session,
        Err(error) => return vec![("BPF", Verdict::Fails.because(error.worded()))],
    };
    let works = Verdict::Works.because("counts every cgroup, as top and serve need");
    let accuracy =
        judge(&mut session, hierarchy).unwrap_or_else(|e| Verdict::Fails.because(e.worded()));
    let mut findings = vec![("BPF", works), ("accuracy", accuracy)];
    // A loss may concern any cgroup of the machine, so only the comparison decides on accuracy.
    let losses = session.snapshot().unwrap_or_default().losses;
    for loss in losses.iter() {
        let finding = Verdict::Missing.because(loss.worded());
        findings.push(("losses", finding));
    }
    findings
}

fn open(cgroups: &CgroupFlags) -> ktally::Result<Session> {
    let mut builder = Session::builder().events("cpu-clock").every_cgroup();
    if let Some(root) = &cgroups.cgroup_root {
        builder = builder.cgroup_root(root);
    }
    builder.max_cgroups(cgroups.max_cgroups).open()
}

fn judge(session: &mut Session, hierarchy: &Hierarchy) -> Result<Finding> {
    if hierarchy.is_v1() {
        return Ok(Verdict::Missing.because("not compared: version 1 has no CPU time in cpu.stat"));
    }
    let Some(own) = own_cgroup(hierarchy)? else {
        return Ok(Verdict::Missing.because("not compared: this process is outside that tree"));
    };
    let mut comparison = compare(session, hierarchy.mount(), &own)?;
    for _ in 1..ATTEMPTS {
        if !comparison.agrees() {
            comparison = compare(session, hierarchy.mount(), &own)?;
        }
    }
    let Comparison {
        counted,
        inside,
        outside,
        ..
    } = comparison;
    let text = format!(
        "counted {counted:.1} ms of CPU time in cgroup {own}; its cpu.stat says {inside:.1} to {outside:.1} ms"
    );
    Ok(if comparison.agrees() {
        Verdict::Works.because(text)
    } else if session.snapshot()?.losses.is_empty() {
        Verdict::Fails.because(format_args!("{text}; please report this output"))
    } else {
        Verdict::Fails.because(format_args!("{text}; the losses below may be the cause"))
    })
}

fn compare(session: &mut Session, mount: &Path, own: &Name) -> Result<Comparison> {
    let file = path_of(mount, own).join("cpu.stat");
    let usage = || {
        // Reading this thread's CPU clock makes the kernel bring its CPU time up to date.
        spin(Duration::ZERO);
        let stat = fs::read_to_string(&file).with_context(|| format!("cannot read {file:?}"))?;
        let micros = number_after(&stat, "usage_usec ");
        anyhow::Ok(micros.with_context(|| format!("{file:?} has no usage_usec"))? as f64 / 1e3)
    };
    let (start, machine, before) = (session.snapshot()?, MachineTimes::now(), usage()?);
    session.enable()?;
    let first = usage()?;
    spin(WORK);
    let last = usage()?;
    session.disable()?;
    let outside = usage()? - before;
    let snapshot = session.snapshot()?.since(&start);
    Ok(Comparison {
        counted: time_within(&snapshot, own) as f64 / 1e6,
        inside: last - first,
        outside,
        taken: MachineTimes::now().taken_since(&machine, *own == "/".into()),
        elapsed: snapshot.elapsed.as_secs_f64() * 1e3,
    })
}

fn time_within(snapshot: &Snapshot, outer: &Name) -> u64 {
    let directory = |cgroup| path_of(Path::new("/"), cgroup);
    let rows = snapshot.rows.iter().filter(|row| {
        matches!(&row.subject, Subject::Cgroup(name) if directory(name).starts_with(directory(outer)))
    });
    rows.filter_map(|row| Some(row.counts[0]?.value)).sum()
}

impl Comparison {
    fn agrees(self) -> bool {
        let busy_cpus = (self.outside / self.elapsed.max(1.0)).ceil();
        let slack = TOLERANCE * self.outside + LONGEST_TICK_MS * busy_cpus;
        (self.inside - slack..=self.outside + self.taken + slack).contains(&self.counted)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_ticks_and_stolen_time_excuse_a_difference() {
        let agrees = |counted, taken| {
            let (inside, outside, elapsed) = (200.0, 201.0, 205.0);
            Comparison {
                counted,
                inside,
                outside,
                taken,
                elapsed,
            }
            .agrees()
        };
        assert!(agrees(200.5, 0.0) && agrees(190.0, 0.0) && agrees(260.0, 50.0));
        assert!(!agrees(0.0, 0.0) && !agrees(170.0, 50.0) && !agrees(260.0, 0.0));
    }
}
