//! From frames to what a scrape shows. Nothing here touches the machine.

use std::sync::Arc;
use std::time::SystemTime;

use ktally::view::{Period, Record, View};
use ktally::{EventInfo, Frame, Header, Losses};

use super::cost::Cost;
use super::exposition::Scrape;
use super::families::{Family, Quantity, families, text_size};
use super::store::{Limits, Scope, Series, SeriesStore};

#[derive(Debug)]
pub(super) struct Exporter {
    view: Arc<View>,
    events: Arc<[EventInfo]>,
    families: Arc<[Family]>,
    started: SystemTime,
    pub losses: Losses,
    pub store: SeriesStore,
}

impl Exporter {
    /// `can_multiplex` has an entry for each event of the header.
    pub fn new(mut view: View, header: &Header, can_multiplex: &[bool], limits: Limits) -> Self {
        view.period = Period::Total;
        let families = families(header, can_multiplex, &view);
        let has_metrics = (families.iter()).any(|family| family.quantity == Quantity::Metrics);
        Self {
            view: Arc::new(view),
            losses: Losses::default(),
            store: SeriesStore::new(limits, |scope| text_size(&families, scope), has_metrics),
            events: Arc::clone(&header.events),
            families: families.into(),
            started: SystemTime::now(),
        }
    }

    pub fn add(&mut self, frame: &Frame) {
        self.losses += frame.losses;
        self.store.add(frame, &self.view.query);
    }

    pub fn scrape(&mut self, cost: Cost) -> Scrape {
        let (mut page, view) = (self.store.scrape(), &self.view);
        let weigh = |series: &Series| {
            let number = view.sort_number::<Record>(&series.usage, &[], page.elapsed);
            (number, series.usage.cpu_time)
        };
        let containers = &mut page.series[Scope::Containers as usize];
        *containers = view.sorted(std::mem::take(containers), |series| &series.group, weigh);
        Scrape {
            events: Arc::clone(&self.events),
            families: Arc::clone(&self.families),
            started: self.started,
            view: Arc::clone(view),
            page,
            losses: self.losses,
            cost,
        }
    }
}
