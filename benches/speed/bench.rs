//! One run of the benchmark: who competes, at what size, and the rows so far.

use std::cell::RefCell;
use std::time::Instant;

use crate::docs;
use crate::options::Options;
use crate::report::{Cells, Column, Row};
use crate::rig::attempt;
use crate::rig::contest::Contender;

pub struct Bench {
    pub options: Options,
    rows: RefCell<Vec<Row>>,
    unused_filters: RefCell<Vec<String>>,
}

impl Bench {
    pub fn new(options: Options) -> Self {
        Self {
            unused_filters: options.filters.clone().into(),
            rows: RefCell::default(),
            options,
        }
    }

    pub fn selects(&self, row: &str) -> bool {
        let filters = &self.options.filters;
        let matches = filters.is_empty() || filters.iter().any(|f| row.starts_with(f));
        matches && (!self.options.write_docs || docs::shows(row))
    }

    /// A size or a number of repeats, which `--quick` cuts down.
    pub fn scaled(&self, full: usize) -> usize {
        match self.options.quick {
            true => full.div_ceil(20),
            false => full,
        }
    }

    /// ktally, and perf if there is one, with these first arguments.
    pub fn both(&self, arguments: &str) -> Vec<Contender> {
        let mut contenders = vec![self.ktally(arguments)];
        contenders.extend(self.perf(Column::Perf, arguments));
        contenders
    }

    /// `stat --bpf-counters` of ktally and of perf.
    pub fn bpf_modes(&self) -> Vec<Contender> {
        let mut contenders = vec![self.ktally("stat --bpf-counters")];
        contenders.extend(self.perf(Column::PerfBpf, "stat --bpf-counters"));
        contenders
    }

    /// Those, and `perf stat` with the kernel's own events.
    pub fn all_modes(&self) -> Vec<Contender> {
        let mut contenders = self.bpf_modes();
        contenders.extend(self.perf(Column::Perf, "stat"));
        contenders
    }

    /// The kernel's events take a descriptor for each cgroup, event and CPU, so perf runs out.
    pub fn modes_for(&self, cgroups: usize) -> Vec<Contender> {
        match cgroups {
            ..=1000 => self.all_modes(),
            _ => self.bpf_modes(),
        }
    }

    pub fn ktally(&self, arguments: &str) -> Contender {
        Contender::new(Column::Ktally, &self.options.ktally, arguments)
    }

    fn perf(&self, column: Column, arguments: &str) -> Option<Contender> {
        let perf = self.options.perf.as_ref()?;
        Some(Contender::new(column, perf, arguments))
    }

    /// Fills in rows that are measured together, unless the filters want none of them.
    pub fn measure(&self, rows: impl Into<Vec<Row>>, run: impl FnOnce() -> Vec<Cells>) {
        let mut rows = rows.into();
        let Some(first) = rows.iter().find(|row| self.selects(&row.name)) else {
            return;
        };
        eprint!("{} ... ", first.name);
        let start = Instant::now();
        let results = attempt(run).unwrap_or_else(|reason| {
            vec![Cells::from([(Column::Ktally, Err(reason))]); rows.len()]
        });
        eprintln!("{:.1} s", start.elapsed().as_secs_f64());
        for (row, cells) in rows.iter_mut().zip(results) {
            row.cells = cells;
        }
        self.add(rows);
    }

    /// Lists rows that this machine cannot measure.
    pub fn skip(&self, rows: impl Into<Vec<Row>>, reason: &str) {
        let mut rows = rows.into();
        for row in &mut rows {
            row.skipped = Some(reason.to_owned());
        }
        self.add(rows);
    }

    fn add(&self, mut rows: Vec<Row>) {
        rows.retain(|row| self.selects(&row.name));
        let is_unused = |filter: &String| !rows.iter().any(|row| row.name.starts_with(filter));
        self.unused_filters.borrow_mut().retain(is_unused);
        self.rows.borrow_mut().extend(rows);
    }

    pub fn take_rows(&self) -> Vec<Row> {
        self.rows.take()
    }

    pub fn unused_filter(&self) -> Option<String> {
        self.unused_filters.borrow().first().cloned()
    }
}
