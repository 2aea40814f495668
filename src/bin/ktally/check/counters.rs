//! Whether software and hardware events count on this very thread.

use std::time::Duration;

use super::finding::{Finding, Verdict};
use super::spin::spin;
use crate::wording::Worded;
use ktally::Count;
use ktally::Session;
use ktally::event::{Catalog, Options, sum_kinds_of_core};
use ktally::plan::{Plan, Target, TaskSet, Tasks};
use ktally::{ErrorKind, Result};

/// Long enough for several turns on the counters if others hold them too.
const WORK: Duration = Duration::from_millis(30);
const HARDWARE: [&str; 2] = ["cycles", "instructions"];

pub(super) fn check() -> [(&'static str, Finding); 2] {
    let catalog = Catalog::new(Options::default());
    let (software, hardware) = match count(&catalog) {
        Ok((clock, hardware)) => {
            let pmus = catalog.core_pmu_names().unwrap_or_default();
            (judge_software(clock), judge_hardware(hardware, &pmus))
        }
        Err(error) => (
            // BPF can still count CPU time, and has a line of its own.
            match error.kind() {
                ErrorKind::PermissionDenied => Verdict::Missing.because(error.worded()),
                _ => Verdict::Fails.because(error.worded()),
            },
            Verdict::Missing.because("not tried, since no event opens"),
        ),
    };
    [("software", software), ("PMU", hardware)]
}

/// Counts the clock and each of [`HARDWARE`] during a little work. `None` for an event that does not
/// open.
fn count(catalog: &Catalog) -> Result<(Option<Count>, [Option<Count>; 2])> {
    let list = format!("task-clock,{}", HARDWARE.join(","));
    let mut events = sum_kinds_of_core(catalog.parse(&list)?);
    events[1..]
        .iter_mut()
        .for_each(|event| event.skippable = true);
    let thread = rustix::thread::gettid()
        .as_raw_nonzero()
        .get()
        .unsigned_abs();
    let mut session = Session::open(Plan {
        events,
        target: Target::Tasks(Tasks {
            which: TaskSet::Threads(vec![thread]),
            inherit: false,
            per_thread: false,
        }),
        ..Plan::default()
    })?;
    session.enable()?;
    spin(WORK);
    let snapshot = session.snapshot()?;
    let count =
        |at: usize| snapshot.rows.first()?.counts[at].filter(|_| snapshot.events[at].supported);
    Ok((count(0), [count(1), count(2)]))
}

fn judge_software(clock: Option<Count>) -> Finding {
    match clock {
        Some(clock) if clock.raw > 0 => Verdict::Works.because("task-clock counts"),
        _ => Verdict::Fails
            .because("task-clock counts nothing; a sandbox may be emulating perf events"),
    }
}

fn judge_hardware(counts: [Option<Count>; 2], pmus: &[String]) -> Finding {
    let names = |wanted: fn(Option<Count>) -> bool| {
        let events = HARDWARE.into_iter().zip(counts);
        let names: Vec<_> = events
            .filter(|(_, count)| wanted(*count))
            .map(|(name, _)| name)
            .collect();
        (!names.is_empty()).then(|| names.join(" and "))
    };
    if let Some(dead) = names(|count| count.is_some_and(|c| c.was_counted() && c.raw == 0)) {
        return Verdict::Fails.because(format_args!(
            "the counter for {dead} opens but stays at 0; the hypervisor shows a PMU that it does not run, so believe no hardware count here"
        ));
    }
    if let Some(starved) = names(|count| count.is_some_and(|c| !c.was_counted())) {
        return Verdict::Missing.because(format_args!(
            "no counter was free for {starved}; {}",
            super::capacity::remedy()
        ));
    }
    match (names(|count| count.is_none()), pmus.join(" and ")) {
        (None, pmus) => Verdict::Works.because(format_args!("cycles and instructions count on {pmus}")),
        (Some(_), pmus) if pmus.is_empty() => Verdict::Missing.because(
            "the kernel found none, so there are no hardware events; in a virtual machine, turn the virtual PMU on",
        ),
        (Some(absent), pmus) => Verdict::Missing.because(format_args!("{pmus} cannot count {absent}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pmu_is_judged_by_what_it_counted() {
        let [good, dead, starved] = [(900, 50), (0, 50), (0, 0)]
            .map(|(raw, running)| Some(Count::scaled(raw, 50, running)));
        let cpu = ["cpu".to_owned()];
        for (counts, pmus, verdict, words) in [
            ([good, good], &cpu[..], Verdict::Works, "count on cpu"),
            (
                [good, dead],
                &cpu,
                Verdict::Fails,
                "for instructions opens but stays at 0",
            ),
            ([dead, None], &cpu, Verdict::Fails, "for cycles opens"),
            (
                [starved, starved],
                &cpu,
                Verdict::Missing,
                "free for cycles and instructions",
            ),
            (
                [good, None],
                &cpu,
                Verdict::Missing,
                "cpu cannot count instructions",
            ),
            ([None, None], &[], Verdict::Missing, "found none"),
        ] {
            let finding = judge_hardware(counts, pmus);
            assert_eq!(finding.verdict, verdict, "{finding:?}");
            assert!(finding.text.contains(words), "{finding:?}");
        }
    }
}
