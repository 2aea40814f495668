//! Takes what was counted to the output: grouped, arranged, averaged and formatted.

use std::borrow::Cow;
use std::time::Duration;

use anyhow::Result;

use super::args::OutputArgs;
use super::containers::Containers;
use super::messages::Messages;
use super::output::Output;
use super::settings::Settings;
use super::threads::ThreadOrder;
use crate::export::{Arranger, Footer, GroupCounts, Printer, Repeats};
use ktally::event::{Event, PerfEvent, Scope, parts_of_sums};
use ktally::host::{nmi_watchdog_is_on, sysfs};
use ktally::plan::{Backend, Plan, Target};
use ktally::view::Period;
use ktally::{Snapshot, Subject};

const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

pub(super) struct Reporter {
    pub messages: Messages,
    pub containers: Option<Containers>,
    pub threads: Option<ThreadOrder>,
    /// Whether any cgroup has had a row.
    pub saw_cgroup: bool,
    arranger: Arranger,
    printer: Printer,
    output: Output,
    buffer: String,
    /// The most rows that recent intervals had.
    most_rows: usize,
    clear_screen: bool,
    repeats: Repeats,
    footer: Footer,
    /// Sets of hardware events. In each set, at least one event should have had a counter.
    need_counters: Vec<Vec<usize>>,
}

impl Reporter {
    pub fn new(
        settings: &Settings,
        flags: &OutputArgs,
        output: Output,
        messages: Messages,
    ) -> Self {
        let events = &settings.plan.events;
        let style = output.style(flags, settings.title.clone());
        Self {
            messages,
            containers: None,
            threads: None,
            saw_cgroup: false,
            arranger: Arranger::new(events, settings.layout, &sysfs()),
            printer: Printer::new(events, settings.metrics.clone(), settings.layout, style),
            output,
            buffer: String::new(),
            most_rows: 0,
            clear_screen: flags.interval_clear,
            repeats: Repeats::default(),
            footer: Footer {
                table: flags.table,
                follows_heading: events.is_empty(),
                ..Footer::default()
            },
            need_counters: need_counters(&settings.plan),
        }
    }

    pub fn begin(&mut self, flags: &OutputArgs) -> Result<()> {
        self.output.begin(flags)
    }

    pub fn interval(&mut self, counted: &Snapshot, time: Duration) -> Result<()> {
        let (groups, counted) = self.groups(counted, Period::Interval);
        let table = self.arranger.arrange(&groups, &counted);
        if self.clear_screen {
            self.buffer.push_str(CLEAR_SCREEN);
            self.printer.start_page();
        }
        self.printer.interval(&mut self.buffer, table, time);
        self.flush()?;
        self.shrink_after_burst(groups.len() + counted.rows.len());
        Ok(())
    }

    /// Frees memory once far fewer rows are printed. `most_rows` is only halved each time, so this runs
    /// again after the last large snapshots have been dropped.
    fn shrink_after_burst(&mut self, rows: usize) {
        self.most_rows = self.most_rows.max(rows);
        if self.most_rows > 2 * rows + 64 {
            self.most_rows /= 2;
            self.buffer = String::new();
            self.arranger.take_table();
            crate::sys::heap::trim();
        }
    }

    /// Adds a run to the totals.
    pub fn add_run(&mut self, counted: &Snapshot) {
        let (groups, counted) = self.groups(counted, Period::Total);
        self.repeats
            .add(self.arranger.arrange_owned(&groups, &counted));
        let of_groups = groups.iter().flat_map(|group| &group.by_cpu);
        let of_rows = counted.rows.iter().map(|row| &row.counts);
        let starved = (of_rows.chain(of_groups.map(|(_, counts)| counts))).any(|counts| {
            let waited = |&at: &usize| {
                counts
                    .get(at)
                    .copied()
                    .flatten()
                    .is_some_and(|c| c.enabled > 0 && !c.was_counted())
            };
            (self.need_counters.iter()).any(|events| events.iter().all(waited))
        });
        self.footer.watchdog_hint |= starved && nmi_watchdog_is_on();
    }

    /// Prints the runs that were added since the last call, if any.
    pub fn totals(&mut self, command_times: Option<(Duration, Duration)>) -> Result<()> {
        let (table, elapsed) = std::mem::take(&mut self.repeats).finish();
        if elapsed.is_empty() {
            return Ok(());
        }
        self.footer.elapsed = elapsed;
        self.footer.command_times = command_times;
        self.printer.totals(&mut self.buffer, &table, &self.footer);
        self.flush()
    }

    /// The view's groups, if they are what is shown, and the rows that are in none.
    fn groups<'a>(
        &mut self,
        counted: &'a Snapshot,
        period: Period,
    ) -> (Vec<GroupCounts>, Cow<'a, Snapshot>) {
        self.saw_cgroup |= counted
            .rows
            .iter()
            .any(|row| matches!(row.subject, Subject::Cgroup(_)));
        let groups = self.containers.as_mut().map(|all| all.groups(period));
        let groups = groups.unwrap_or_default();
        self.messages.raw_counts(&groups, counted);
        let mut rest = Cow::Borrowed(counted);
        let threads = (self.threads.as_ref()).map(|order| order.take_from(rest.to_mut()));
        (threads.unwrap_or(groups), rest)
    }

    fn flush(&mut self) -> Result<()> {
        let written = self.output.write(if self.messages.quiet {
            ""
        } else {
            &self.buffer
        });
        self.buffer.clear();
        written
    }
}

fn need_counters(plan: &Plan) -> Vec<Vec<usize>> {
    // A task's counter for one kind of core also does not run while the task is on another kind.
    let on_tasks = matches!(plan.target, Target::Tasks(_)) && plan.backend != Backend::Bpf;
    let may_wait = |event: &Event| {
        let on_cores = |perf: &PerfEvent| matches!(perf.scope, Scope::Cores(_));
        on_tasks && !event.needs_bpf && event.perf().is_some_and(on_cores)
    };
    let events = plan.events.iter().enumerate();
    let single = events.filter(|(_, event)| needs_counter(event) && !may_wait(event));
    let single = single.map(|(at, _)| vec![at]);
    single.chain(parts_of_sums(&plan.events)).collect()
}

fn needs_counter(event: &Event) -> bool {
    event.can_multiplex()
        && !event
            .perf()
            .is_some_and(|perf| matches!(perf.scope, Scope::Uncore(_)))
}
