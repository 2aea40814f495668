//! A scrape as Prometheus or OpenMetrics text, in chunks, so that no response is ever held whole.

use std::ops::Range;
use std::sync::Arc;
use std::time::SystemTime;
use std::{fmt, io};

use hyper::body::Bytes;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{
    DescriptorEncoder, EncodeLabelSet, LabelSetEncoder, MetricEncoder, NoLabelSet, prometheus_text,
    text,
};
use prometheus_client::metrics::MetricType::{Counter, Gauge};
use prometheus_client::registry::Registry;

use super::cost::Cost;
use super::families::{Family, Value, distinct, seconds};
use super::store::{Contact, Page, Scope, Series};
use ktally::view::View;
use ktally::{EventInfo, Losses};

const LINES_PER_CHUNK: usize = 128;

/// All that one scrape shows.
#[derive(Debug)]
pub(super) struct Scrape {
    pub events: Arc<[EventInfo]>,
    pub view: Arc<View>,
    pub families: Arc<[Family]>,
    pub page: Page,
    pub losses: Losses,
    pub cost: Cost,
    pub started: SystemTime,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Format {
    Prometheus,
    OpenMetrics,
}

impl Format {
    pub fn content_type(self) -> &'static str {
        match self {
            Self::Prometheus => prometheus_text::CONTENT_TYPE,
            Self::OpenMetrics => "application/openmetrics-text; version=1.0.0; charset=utf-8",
        }
    }
}

/// The text of `scrape`; each chunk is encoded when it is asked for.
pub(super) fn chunks(
    scrape: Arc<Scrape>,
    format: Format,
) -> impl Iterator<Item = io::Result<Bytes>> + Send {
    let mut parts = Vec::new();
    for (at, family) in scrape.families.iter().enumerate() {
        let series = scrape.page.series[family.scope as usize].len();
        let step = (LINES_PER_CHUNK / family.line_count()).max(1);
        let firsts = (0..series).step_by(step);
        parts.extend(firsts.map(|first| Part::Series(at, first..series.min(first + step))));
    }
    parts.push(Part::Rest);
    let encode = move |part| encode(Arc::clone(&scrape), part, format).map_err(io::Error::other);
    parts.into_iter().map(encode)
}

#[derive(Debug)]
enum Part {
    /// The family at this position, for these series.
    Series(usize, Range<usize>),
    /// The pairs and the exporter's own families, which come last.
    Rest,
}

fn encode(scrape: Arc<Scrape>, part: Part, format: Format) -> Result<Bytes, fmt::Error> {
    let (is_last, continues_family) = match &part {
        Part::Series(_, range) => (false, range.start > 0),
        Part::Rest => (true, false),
    };
    let mut registry = Registry::default();
    registry.register_collector(Box::new(Chunk { scrape, part }));
    let mut chunk = String::new();
    match format {
        Format::Prometheus => prometheus_text::encode(&mut chunk, &registry)?,
        Format::OpenMetrics if is_last => text::encode(&mut chunk, &registry)?,
        Format::OpenMetrics => text::encode_registry(&mut chunk, &registry)?,
    }
    // The encoder always begins with HELP and TYPE, which a family may have only once.
    let lines = chunk.split_inclusive('\n');
    let repeated = lines.take_while(|line| continues_family && line.starts_with('#'));
    let skip = repeated.map(str::len).sum::<usize>();
    Ok(Bytes::from(chunk).slice(skip..))
}

#[derive(Debug)]
struct Chunk {
    scrape: Arc<Scrape>,
    part: Part,
}

impl Collector for Chunk {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let scrape = &self.scrape;
        match &self.part {
            Part::Series(at, range) => {
                scrape.encode_series(&mut encoder, &scrape.families[*at], range.clone())
            }
            Part::Rest => {
                scrape.encode_pairs(&mut encoder)?;
                scrape.encode_exporter(&mut encoder)
            }
        }
    }
}

fn encode_value(mut line: MetricEncoder, value: Value) -> fmt::Result {
    match value {
        Value::Count(count) => line.encode_counter::<NoLabelSet, _, u64>(&count, None),
        Value::Seconds(time) => line.encode_counter::<NoLabelSet, _, u64>(&time, None),
        Value::Gauge(number) => line.encode_gauge(&number),
        Value::Histogram(sum, buckets) => {
            let count = buckets.iter().map(|(_, count)| count).sum();
            line.encode_histogram::<NoLabelSet>(sum, count, &buckets, None)
        }
    }
}

impl Scrape {
    fn encode_series(
        &self,
        encoder: &mut DescriptorEncoder,
        family: &Family,
        range: Range<usize>,
    ) -> fmt::Result {
        let mut lines = encoder.encode_descriptor(family.name, family.help, None, family.kind())?;
        for series in &self.page.series[family.scope as usize][range] {
            for (at, text) in &family.lines {
                if let Some(value) = family.value(series, *at, &self.view, self.page.window) {
                    let labels = LineLabels {
                        series,
                        scope: family.scope,
                        quantity: family.label.map(|label| (label, &**text)),
                    };
                    encode_value(lines.encode_family(&labels)?, value)?;
                }
            }
        }
        Ok(())
    }

    fn encode_pairs(&self, encoder: &mut DescriptorEncoder) -> fmt::Result {
        let families = [
            (
                Contact::Behind,
                "ktally_cpu_wait_pair_seconds",
                "Time for which the victim waited while the culprit held its CPU; the largest pairs only.",
            ),
            (
                Contact::Beside,
                "ktally_sibling_pair_seconds",
                "Time for which the victim ran while the culprit ran on its sibling hyperthread; the largest pairs only.",
            ),
        ];
        for (contact, name, help) in families {
            let pairs = &self.page.pairs[contact as usize];
            if pairs.is_empty() {
                continue;
            }
            let mut family = encoder.encode_descriptor(name, help, None, Counter)?;
            for pair in pairs {
                let labels = [
                    ("culprit", &pair.culprit.workload),
                    ("culprit_namespace", &pair.culprit.namespace),
                    ("namespace", &pair.victim.namespace),
                    ("victim", &pair.victim.workload),
                ];
                let time = Value::Seconds(seconds(pair.nanoseconds));
                encode_value(family.encode_family(&labels)?, time)?;
            }
        }
        Ok(())
    }

    fn encode_exporter(&self, encoder: &mut DescriptorEncoder) -> fmt::Result {
        let help = "Events that left container_perf_events_total with dropped series.";
        let mut family = encoder.encode_descriptor("ktally_expired_events", help, None, Counter)?;
        for (index, event) in distinct(&self.events).filter(|(_, event)| event.supported) {
            let expired = self.page.expired.count(index).unwrap_or_default();
            let labels = [("event", &event.name)];
            let mut line = family.encode_family(&labels)?;
            line.encode_counter::<NoLabelSet, _, u64>(&expired.value, None)?;
        }

        let help = "Times that counts were lost or misplaced.";
        let mut family = encoder.encode_descriptor("ktally_losses", help, None, Counter)?;
        for (kind, times, _) in self.losses.each() {
            let labels = [("kind", kind)];
            let mut line = family.encode_family(&labels)?;
            line.encode_counter::<NoLabelSet, _, u64>(&times, None)?;
        }

        let help = "CPU time of the exporter, without its BPF programs.";
        let mut line = encoder.encode_descriptor("ktally_cpu_seconds", help, None, Counter)?;
        line.encode_counter::<NoLabelSet, _, u64>(&self.cost.cpu.as_secs_f64(), None)?;

        let help = "Estimated CPU time that the BPF programs took from other tasks.";
        let mut family = encoder.encode_descriptor("ktally_hook_seconds", help, None, Counter)?;
        let hooks = self.cost.hooks;
        for (part, time) in [
            ("switches", hooks.switches),
            ("hardware_reads", hooks.hardware_reads),
        ] {
            let labels = [("part", part)];
            let mut line = family.encode_family(&labels)?;
            line.encode_counter::<NoLabelSet, _, u64>(&time.as_secs_f64(), None)?;
        }

        let help = "1 if this machine can count the event, else 0.";
        let mut family = encoder.encode_descriptor("ktally_event_supported", help, None, Gauge)?;
        for (_, event) in distinct(&self.events) {
            let labels = [("event", &event.name)];
            family
                .encode_family(&labels)?
                .encode_gauge(&u32::from(event.supported))?;
        }

        let help = "The version of the exporter.";
        let mut family = encoder.encode_descriptor("ktally_build_info", help, None, Gauge)?;
        family
            .encode_family(&[("version", env!("CARGO_PKG_VERSION"))])?
            .encode_gauge(&1)?;

        let started = self.started.duration_since(SystemTime::UNIX_EPOCH);
        let [containers, workloads] = &self.page.series;
        let gauges = [
            (
                "process_start_time_seconds",
                "When the exporter started, in seconds since 1970.",
                started.ok().map(|time| time.as_secs_f64()),
            ),
            (
                "ktally_workloads",
                "Workloads exported for each event.",
                Some(workloads.len() as f64),
            ),
            (
                "ktally_series",
                "Label sets exported for each event.",
                Some(containers.len() as f64),
            ),
            (
                "ktally_overflow_cgroups",
                "Running cgroups that found no room for a series.",
                Some(self.page.overflowing as f64),
            ),
            (
                "ktally_snapshot_duration_seconds",
                "Time that the last snapshot took.",
                Some(self.cost.snapshot.as_secs_f64()),
            ),
            (
                "ktally_resident_memory_bytes",
                "Resident memory of the exporter.",
                self.cost.resident_bytes.map(|bytes| bytes as f64),
            ),
        ];
        for (name, help, value) in gauges {
            if let Some(value) = value {
                encoder
                    .encode_descriptor(name, help, None, Gauge)?
                    .encode_gauge(&value)?;
            }
        }
        Ok(())
    }
}

/// The labels of one line: those of its series, and the event, metric or cause.
struct LineLabels<'a> {
    series: &'a Series,
    scope: Scope,
    quantity: Option<(&'static str, &'a str)>,
}

impl EncodeLabelSet for LineLabels<'_> {
    fn encode(&self, encoder: &mut LabelSetEncoder) -> fmt::Result {
        let (labels, quantity) = (&self.series.labels, self.quantity.as_slice());
        if self.scope == Scope::Workloads {
            return (quantity, labels.workload_pairs()).encode(encoder);
        }
        let [container, rest @ ..] = labels.container_pairs();
        let generation = [("generation", self.series.generation)];
        let generation = &generation[..usize::from(self.series.generation > 0)];
        (([container], quantity), (rest, generation)).encode(encoder)
    }
}
