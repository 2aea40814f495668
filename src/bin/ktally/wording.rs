//! The library's errors, warnings and losses in the words of the command line.

use std::error::Error;

use ktally::{Loss, Losses, Remedy, Warning};

/// Names the flag or the subcommand.
fn flag_for(remedy: Remedy) -> &'static str {
    match remedy {
        Remedy::UseBpf => "use --bpf-counters",
        Remedy::UseDescriptors => "use --no-bpf-counters",
        Remedy::AllowBpf => "leave out --no-bpf-counters",
        Remedy::RaiseMaxCgroups => "raise --max-cgroups",
        Remedy::RaiseMaxProcesses => "raise --max-processes, or shorten the interval",
        Remedy::LowerMaxCgroups => "lower --max-cgroups",
        Remedy::NameCgroupRoot => "name the right tree with --cgroup-root",
        Remedy::NameHostRoot => "point --host-root at the directory that holds the host's files",
        Remedy::NameEventTables => {
            "point --events-dir or KTALLY_EVENTS_DIR at tools/perf/pmu-events of the Linux sources, or at Intel's perfmon tables"
        }
        Remedy::InstallEventTables => "run `sudo ktally tables install`",
        Remedy::ListEvents => "see this machine's events with `ktally list`",
        Remedy::ListTracepoints => "see them all with `ktally list tracepoint`",
        Remedy::ListPfmEvents => "see its events with `ktally list pfm`",
        Remedy::ListMetrics => "see this machine's metrics with `ktally list`",
        Remedy::CheckCounters => "see `ktally check`",
        Remedy::ReportBpfFault => "please report this with the output of `ktally verify-bpf`",
        _ => remedy.advice(),
    }
}

/// Use this in place of `Display`, which would name the library's methods and not our flags.
pub(crate) trait Worded {
    fn worded(&self) -> String;
}

impl Worded for ktally::Error {
    fn worded(&self) -> String {
        self.describe(flag_for)
    }
}

impl Worded for Warning {
    fn worded(&self) -> String {
        self.describe(flag_for)
    }
}

impl Worded for Loss {
    fn worded(&self) -> String {
        self.describe(flag_for)
    }
}

impl Worded for anyhow::Error {
    /// The whole chain of causes. An empty link only carries data, such as an exit status.
    fn worded(&self) -> String {
        let mut links = Vec::new();
        for cause in self.chain() {
            if let Some(error) = cause.downcast_ref::<ktally::Error>() {
                // Its message holds that of its source already.
                links.push(error.worded());
                break;
            }
            links.push(with_remedy(cause));
        }
        links.retain(|link| !link.is_empty());
        links.join(": ")
    }
}

fn with_remedy(cause: &(dyn Error + 'static)) -> String {
    match cause.downcast_ref().and_then(Remedy::for_os_error) {
        Some(remedy) => format!("{cause}; {}", flag_for(remedy)),
        None => cause.to_string(),
    }
}

/// Reports each kind of loss when it first happens, since a run may never end, and again at the
/// end if it has grown.
#[derive(Debug, Default)]
pub(crate) struct LossLog {
    told: Losses,
    latest: Losses,
}

impl LossLog {
    /// Takes the totals so far, and gives a line for each new kind of loss.
    #[must_use]
    pub fn note(&mut self, totals: Losses) -> Vec<String> {
        self.latest = totals;
        self.lines(|told| told == 0)
    }

    /// A line for each kind of loss that has grown since it was reported.
    #[must_use]
    pub fn finish(&mut self) -> Vec<String> {
        self.lines(|_| true)
    }

    fn lines(&mut self, is_due: impl Fn(u64) -> bool) -> Vec<String> {
        let mut lines = Vec::new();
        for loss in self.latest.iter() {
            let told = &mut self.told[loss.kind];
            if loss.count > *told && is_due(*told) {
                *told = loss.count;
                lines.push(loss.worded());
            }
        }
        lines
    }
}

#[cfg(test)]
mod tests {
    use anyhow::Context;

    use super::*;
    use crate::exit::OrExit;

    #[test]
    fn an_error_names_the_flag_and_says_each_cause_once() {
        let opened = ktally::workloads::Resolver::start("/nonexistent".as_ref());
        let error = opened.map(drop).or_exit(1).context("outer").unwrap_err();
        let message = error.worded();
        assert!(message.starts_with("outer: cannot open"), "{message}");
        assert_eq!(message.matches("os error 2").count(), 1, "{message}");
        assert_eq!(message.matches("--host-root").count(), 1, "{message}");
    }

    #[test]
    fn a_loss_is_reported_when_it_begins_and_at_the_end_if_it_has_grown() {
        let (mut log, mut totals) = (LossLog::default(), Losses::default());
        (totals.failed_reads, totals.cgroups_without_row) = (1, 2);
        assert_eq!(log.note(totals).len(), 2);
        totals.cgroups_without_row = 5;
        assert!(log.note(totals).is_empty());
        let last = log.finish().concat();
        assert!(last.starts_with("5 cgroups") && last.ends_with("; raise --max-cgroups"));
    }
}
