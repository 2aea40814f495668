//! Walks a table in the order of its lines, and hands each to the format.

use std::time::Duration;

use super::columns::Column;
use super::csv::Csv;
use super::footer::Footer;
use super::format::{Heading, Id, Line, LineWriter, Origin};
use super::json::Json;
use super::table::{CountTable, Place, Whose};
use super::text::Text;
use super::{CgroupColumn, Layout, Split, Style, number};
use ktally::GroupKey;
use ktally::Name;
use ktally::Subject;
use ktally::event::Event;
use ktally::host::Level;
use ktally::metric::{Metrics, Value};

/// The heading of intervals comes again after this many prints.
const PRINTS_PER_HEADING: u64 = 26;

#[derive(Debug)]
pub(crate) struct Printer {
    layout: Layout,
    columns: Vec<Column>,
    metrics: Metrics,
    format: Box<dyn LineWriter>,
    intervals: u64,
}

impl Printer {
    pub fn new(events: &[Event], metrics: Metrics, layout: Layout, style: Style) -> Self {
        Self {
            layout,
            columns: Column::all(events, &layout),
            metrics,
            format: match style {
                Style::Text(style) => Box::new(Text(style)),
                Style::Csv {
                    separator,
                    mark_summary,
                } => Box::new(Csv {
                    separator,
                    mark_summary,
                }),
                Style::Json => Box::new(Json),
            },
            intervals: 0,
        }
    }

    /// Makes the next print begin with a heading.
    pub fn start_page(&mut self) {
        self.intervals = 0;
    }

    /// Appends the interval that ended at `time`.
    pub fn interval(&mut self, out: &mut String, table: &CountTable, time: Duration) {
        let mut page = Page::new(self, table, Some(time));
        if self.intervals.is_multiple_of(PRINTS_PER_HEADING) {
            page.heading(out, 1);
        }
        page.body(out);
        self.intervals += 1;
    }

    /// Appends totals. After intervals they have no heading of their own.
    pub fn totals(&self, out: &mut String, table: &CountTable, footer: &Footer) {
        let mut page = Page::new(self, table, None);
        if self.intervals == 0 {
            page.heading(out, footer.elapsed.len());
        }
        page.body(out);
        self.format.footer(out, footer);
    }
}

/// One print of one table.
struct Page<'a> {
    printer: &'a Printer,
    table: &'a CountTable,
    time: Option<Duration>,
    /// The events that get lines, each with its name as a field.
    events: Vec<(usize, String)>,
    unit_width: usize,
    cgroup_width: usize,
    /// A cgroup's or thread's name as a field, kept while the lines are about it.
    subject: (Option<&'a Whose>, String),
}

impl<'a> Page<'a> {
    fn new(printer: &'a Printer, table: &'a CountTable, time: Option<Duration>) -> Self {
        let mut events = Vec::with_capacity(printer.columns.len());
        let mut unit_width = "unit".len();
        for (index, (column, event)) in printer.columns.iter().zip(&*table.events).enumerate() {
            if column.line == index && !column.is_hidden(event) {
                let mut field = String::new();
                let name = Name::from(column.name(&event.name).as_str());
                printer.format.name(&mut field, &name.text());
                events.push((index, field));
                unit_width = unit_width.max(number::width(&event.unit));
            }
        }
        Self {
            printer,
            table,
            time,
            events,
            unit_width,
            cgroup_width: table.cgroup_width(printer.layout.align_cgroups),
            subject: (None, String::new()),
        }
    }

    fn heading(&self, out: &mut String, runs: usize) {
        let layout = &self.printer.layout;
        let labels = layout.metric_only.then(|| self.metric_labels());
        let heading = Heading {
            of_intervals: self.time.is_some(),
            runs,
            split: layout.split,
            has_cgroups: layout.cgroups != CgroupColumn::None,
            cgroup_width: self.cgroup_width,
            unit_width: self.unit_width,
            metrics: labels.as_deref(),
        };
        self.printer.format.heading(out, &heading);
    }

    /// Prints the places in blocks: within a block, event by event.
    fn body(&mut self, out: &mut String) {
        let layout = self.printer.layout;
        let places = &self.table.places;
        let mut order: Vec<usize> = (0..places.len()).collect();
        let by_unit = matches!(layout.split, Split::Cpus(level) if level != Level::Cpu);
        let by_cgroup = layout.cgroups == CgroupColumn::Outermost;
        if by_unit && !by_cgroup {
            order.sort_by_key(|&place| &places[place].unit);
        }
        if layout.metric_only {
            return self.metric_rows(out, &order);
        }
        let same_block = |&a: &usize, &b: &usize| {
            let (a, b) = (&places[a], &places[b]);
            match (by_cgroup, by_unit) {
                (false, false) => true,
                (false, true) => a.unit == b.unit,
                (true, false) => a.unit < b.unit && a.subject == b.subject,
                (true, true) => false,
            }
        };
        let mut metrics = Vec::new();
        for block in order.chunk_by(same_block) {
            for shown in 0..self.events.len() {
                for &place in block {
                    self.line(out, place, shown, &mut metrics);
                }
            }
        }
    }

    fn line(&mut self, out: &mut String, place: usize, shown: usize, metrics: &mut Vec<Value<'a>>) {
        let (printer, table) = (self.printer, self.table);
        let index = self.events[shown].0;
        let (column, event) = (&printer.columns[index], &table.events[index]);
        let cells = table.cells(place);
        let cell = cells.start + index;
        let Some(count) = table.counts[cell] else {
            return;
        };
        let hides_zero = (printer.layout.hide_zeros && !column.is_tool)
            || (printer.layout.hide_zero_events && event.supported);
        if hides_zero && count.value == 0 {
            return;
        }
        // A time of zero is a result, as long as counting was enabled.
        let counted = count.was_counted() || (column.is_tool && !table.elapsed.is_zero());
        let missing = match (event.supported, counted) {
            (false, _) => Some("<not supported>"),
            (true, false) => Some("<not counted>"),
            (true, true) => None,
        };
        let values = printer
            .metrics
            .of(index, &table.counts[cells], table.elapsed);
        metrics.clear();
        metrics.extend(values.filter(|value| value.number.is_some() || !value.name.is_empty()));
        let place = &table.places[place];
        self.name_subject(&place.subject);
        let line = Line {
            event: &self.events[shown].1,
            unit: &event.unit,
            unit_width: self.unit_width,
            scale: event.scale,
            count,
            missing,
            noise: printer
                .layout
                .repeated
                .then(|| table.noise.get(cell).copied().unwrap_or(0.0)),
            metrics,
        };
        let mut origin = self.origin(place, table.cpus[cell]);
        if let Some(core) = &place.core
            && column.per_core
            && !printer.layout.core_sum_on_each_cpu
        {
            origin.id = Id::Unit {
                level: Level::Core,
                label: &core.label,
                cpus: None,
            };
        }
        printer.format.line(out, &origin, &line);
    }

    /// The metrics that make columns, for these cells, each with its event.
    fn metric_columns(
        &self,
        cells: std::ops::Range<usize>,
    ) -> impl Iterator<Item = (usize, Value<'a>)> {
        let (metrics, table) = (&self.printer.metrics, self.table);
        self.events.iter().flat_map(move |&(event, _)| {
            let values = metrics.of(event, &table.counts[cells.clone()], table.elapsed);
            values
                .filter(|value| value.in_metric_only)
                .map(move |value| (event, value))
        })
    }

    fn metric_labels(&self) -> Vec<String> {
        let label = |(event, value): (usize, Value<'_>)| {
            // "of all branches" means nothing without its event.
            let label = match value.unit.starts_with("of all") {
                true => format!("{} {}", self.table.events[event].name, value.unit),
                false => value.unit.to_owned(),
            };
            let mut field = String::new();
            self.printer
                .format
                .name(&mut field, &Name::from(label.as_str()).text());
            field
        };
        self.metric_columns(0..0).map(label).collect()
    }

    fn metric_rows(&mut self, out: &mut String, order: &[usize]) {
        let labels = self.metric_labels();
        let mut metrics = Vec::new();
        for &place in order {
            let cells = self.table.cells(place);
            let cpus = self.table.cpus[cells.clone()].iter().max().copied();
            let values = self.metric_columns(cells).map(|(_, value)| value);
            metrics.clear();
            metrics.extend(labels.iter().map(String::as_str).zip(values));
            let place = &self.table.places[place];
            self.name_subject(&place.subject);
            let origin = self.origin(place, cpus.unwrap_or(0));
            self.printer.format.metric_row(out, &origin, &metrics);
        }
    }

    fn name_subject(&mut self, subject: &'a Whose) {
        let (named, field) = &mut self.subject;
        if named
            .replace(subject)
            .is_some_and(|named| std::ptr::eq(named, subject))
        {
            return;
        }
        field.clear();
        let format = &self.printer.format;
        match subject {
            Whose::Group(key) => format.name(field, &key.label().text()),
            Whose::Row(Subject::Cgroup(name)) => format.name(field, &name.text()),
            Whose::Row(Subject::Thread { tid, comm }) => {
                format.name(field, &format!("{comm}-{tid}"))
            }
            Whose::Row(_) => format.name(field, ""),
        }
    }

    fn origin<'b>(&'b self, place: &'b Place, cpus: u32) -> Origin<'b> {
        let layout = &self.printer.layout;
        let subject = self.subject.1.as_str();
        let id = match (layout.split, &place.unit) {
            (Split::Threads, _) => Id::Thread(subject),
            (Split::Cpus(Level::Cpu), Some(cpu)) => Id::Cpu(&cpu.label),
            (Split::Cpus(level), Some(unit)) => Id::Unit {
                level,
                label: &unit.label,
                cpus: Some(cpus),
            },
            _ => Id::None,
        };
        Origin {
            time: self.time,
            id,
            cgroup: (layout.cgroups != CgroupColumn::None).then_some(subject),
            process: match &place.subject {
                Whose::Group(GroupKey::Process(process)) => Some(process),
                _ => None,
            },
            cgroup_width: self.cgroup_width,
        }
    }
}
