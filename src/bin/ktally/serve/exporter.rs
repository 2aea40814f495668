//! From frames to what a scrape shows. Nothing here touches the machine.

use std::sync::Arc;

use ktally::view::{Period, Record, View};
use ktally::{Frame, Header, Losses};

use super::cost::Cost;
use super::exposition::Scrape;
use super::store::{Limits, Series, SeriesStore};

#[derive(Debug)]
pub(super) struct Exporter {
    view: Arc<View>,
    pub losses: Losses,
    store: SeriesStore,
}

impl Exporter {
    pub fn new(mut view: View, limits: Limits) -> Self {
        view.period = Period::Total;
        let has_metrics = view.columns.metrics().events_of_named().next().is_some();
        Self {
            view: Arc::new(view),
            losses: Losses::default(),
            store: SeriesStore::new(limits, has_metrics),
        }
    }

    pub fn add(&mut self, frame: &Frame) {
        self.losses += frame.losses;
        self.store.add(frame, &self.view.query);
    }

    pub fn scrape(&mut self, header: &Header, cost: Cost) -> Scrape {
        let (mut page, view) = (self.store.scrape(), &self.view);
        let weigh = |series: &Series| {
            let number = view.sort_number::<Record>(&series.usage, &[], page.elapsed);
            (number, series.usage.cpu_time)
        };
        page.series = view.sorted(page.series, |series| &series.group, weigh);
        Scrape {
            events: Arc::clone(&header.events),
            view: Arc::clone(view),
            page,
            losses: self.losses,
            cost,
        }
    }
}
