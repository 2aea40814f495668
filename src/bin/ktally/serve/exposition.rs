//! A scrape as Prometheus or OpenMetrics text, in chunks, so that no response is ever held whole.

use std::collections::HashSet;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use hyper::body::Bytes;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{
    DescriptorEncoder, EncodeLabelSet, LabelSetEncoder, MetricEncoder, NoLabelSet, prometheus_text,
    text,
};
use prometheus_client::metrics::MetricType::{Counter, Gauge};
use prometheus_client::registry::Registry;

use super::cost::Cost;
use super::store::{Page, Series};
use ktally::view::View;
use ktally::{EventInfo, Losses};

const LINES_PER_CHUNK: usize = 128;

/// All that one scrape shows.
#[derive(Debug)]
pub(super) struct Scrape {
    pub events: Arc<[EventInfo]>,
    pub view: Arc<View>,
    pub page: Page,
    pub losses: Losses,
    pub cost: Cost,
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
) -> impl Iterator<Item = Result<Bytes, fmt::Error>> + Send {
    let series = scrape.page.series.len();
    let step = (LINES_PER_CHUNK / scrape.events.len().max(1)).max(1);
    let ranges = (0..series)
        .step_by(step)
        .map(move |first| first..series.min(first + step));
    let totals = ranges.clone().map(Part::Totals);
    let has_metrics = !scrape.metric_names().is_empty();
    let metrics = ranges.clone().take_while(move |_| has_metrics);
    let parts = totals
        .chain(ranges.map(Part::Ratios))
        .chain(metrics.map(Part::Metrics))
        .chain([Part::Exporter]);
    parts.map(move |part| encode(Arc::clone(&scrape), part, format))
}

#[derive(Debug)]
enum Part {
    Totals(Range<usize>),
    Ratios(Range<usize>),
    Metrics(Range<usize>),
    /// The other `ktally_*` families, which come last.
    Exporter,
}

fn encode(scrape: Arc<Scrape>, part: Part, format: Format) -> Result<Bytes, fmt::Error> {
    let (is_last, continues_family) = match &part {
        Part::Totals(range) | Part::Ratios(range) | Part::Metrics(range) => {
            (false, range.start > 0)
        }
        Part::Exporter => (true, false),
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
        match &self.part {
            Part::Totals(range) => {
                let help =
                    "Events counted in this container or cgroup alone, scaled if multiplexed.";
                let family =
                    encoder.encode_descriptor("container_perf_events", help, None, Counter)?;
                self.scrape
                    .encode_series(family, range.clone(), |mut line, count| {
                        line.encode_counter::<NoLabelSet, _, u64>(&count.value, None)
                    })
            }
            Part::Ratios(range) => {
                let name = "container_perf_events_scaling_ratio";
                let help = "Share of its running time for which the event had a counter.";
                let family = encoder.encode_descriptor(name, help, None, Gauge)?;
                self.scrape
                    .encode_series(family, range.clone(), |mut line, count| {
                        line.encode_gauge(&count.running_share())
                    })
            }
            Part::Metrics(range) => {
                let help = "The value of a metric in this container or cgroup, over the last 30 to 60 seconds.";
                let family = encoder.encode_descriptor("ktally_metric", help, None, Gauge)?;
                self.scrape.encode_metrics(family, range.clone())
            }
            Part::Exporter => self.scrape.encode_exporter(&mut encoder),
        }
    }
}

impl Scrape {
    /// The events with their positions. Of two with one name, as in two groups, only the first.
    fn distinct_events(&self) -> impl Iterator<Item = (usize, &EventInfo)> {
        let is_first = |&(index, event): &(usize, &EventInfo)| {
            self.events[..index]
                .iter()
                .all(|other| other.name != event.name)
        };
        self.events.iter().enumerate().filter(is_first)
    }

    fn counted_events(&self) -> Vec<(usize, &str)> {
        let counted = self.distinct_events().filter(|(_, event)| event.supported);
        counted
            .map(|(index, event)| (index, &*event.name))
            .collect()
    }

    fn encode_series(
        &self,
        mut family: MetricEncoder,
        range: Range<usize>,
        encode_value: impl Fn(MetricEncoder, &ktally::Count) -> fmt::Result,
    ) -> fmt::Result {
        let events = self.counted_events();
        for series in &self.page.series[range] {
            for &(index, event) in &events {
                let labels = LineLabels {
                    series,
                    quantity: ("event", event),
                };
                let count = series.usage.count(index).unwrap_or_default();
                encode_value(family.encode_family(&labels)?, &count)?;
            }
        }
        Ok(())
    }

    /// The metrics' positions and names. Of two with one name, only the first.
    fn metric_names(&self) -> Vec<(usize, &str)> {
        let values = self.view.columns.metrics().named(&[], Duration::ZERO);
        let mut seen = HashSet::new();
        let names = values.map(|value| value.name).enumerate();
        names.filter(|(_, name)| seen.insert(*name)).collect()
    }

    /// A metric that cannot be worked out has no line.
    fn encode_metrics(&self, mut family: MetricEncoder, range: Range<usize>) -> fmt::Result {
        let (metrics, names) = (self.view.columns.metrics(), self.metric_names());
        for series in &self.page.series[range] {
            let recent = series.recent();
            for &(at, name) in &names {
                let value = metrics.named_at(at, &recent.counts, self.page.window);
                if let Some(number) = value.and_then(|value| value.number) {
                    let labels = LineLabels {
                        series,
                        quantity: ("metric", name),
                    };
                    family.encode_family(&labels)?.encode_gauge(&number)?;
                }
            }
        }
        Ok(())
    }

    fn encode_exporter(&self, encoder: &mut DescriptorEncoder) -> fmt::Result {
        let help = "Events that left container_perf_events_total with dropped series.";
        let mut family = encoder.encode_descriptor("ktally_expired_events", help, None, Counter)?;
        for (index, event) in self.counted_events() {
            let expired = self.page.expired.count(index).unwrap_or_default();
            let labels = [("event", event)];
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
        for (_, event) in self.distinct_events() {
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

        let gauges = [
            (
                "ktally_series",
                "Label sets exported for each event.",
                Some(self.page.series.len() as f64),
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

/// The labels of one line: those of its series, and the event or metric.
struct LineLabels<'a> {
    series: &'a Series,
    quantity: (&'static str, &'a str),
}

impl EncodeLabelSet for LineLabels<'_> {
    fn encode(&self, encoder: &mut LabelSetEncoder) -> fmt::Result {
        let labels = &self.series.labels;
        let texts = [
            ("container", &*labels.container),
            self.quantity,
            ("id", &labels.id),
            ("image", &labels.image),
            ("name", &labels.name),
            ("namespace", &labels.namespace),
            ("pod", &labels.pod),
            ("unit", &labels.unit),
            ("workload", &labels.workload),
        ];
        let generation = [("generation", self.series.generation)];
        let generation = &generation[..usize::from(self.series.generation > 0)];
        (texts, generation).encode(encoder)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::serve::labels::Labels;

    fn text(ids: &[String], format: Format) -> String {
        let event = |name: &str, supported| {
            let mut info = EventInfo::new(name);
            info.supported = supported;
            info
        };
        let series = |(generation, id): (u32, &String)| {
            let mut series = Series::new(Labels::with_id(id), ktally::GroupKey::Host, generation);
            let counts = vec![Some(ktally::Count::scaled(5, 4, 1)); 3];
            series.add(&ktally::Usage::new(Duration::from_nanos(4), counts));
            series
        };
        let scrape = Scrape {
            events: [event("cs", true), event("cycles", false), event("cs", true)].into(),
            page: Page {
                series: (0..).zip(ids).map(series).collect(),
                ..Page::default()
            },
            view: Arc::default(),
            losses: Losses::default(),
            cost: Cost::default(),
        };
        let bytes = chunks(scrape.into(), format).flat_map(Result::unwrap);
        String::from_utf8(bytes.collect()).unwrap()
    }

    #[test]
    fn series_have_cadvisors_labels_and_names_are_quoted() {
        let text = text(&[r#"/a"\b"#.into(), "/c".into()], Format::Prometheus);
        let lines = text.lines().filter(|line| line.starts_with("container_"));
        let expected = [
            r#"container_perf_events_total{container="",event="cs",id="/a\"\\b",image="",name="",namespace="",pod="",unit="",workload=""} 20"#,
            r#"container_perf_events_total{container="",event="cs",id="/c",image="",name="",namespace="",pod="",unit="",workload="",generation="1"} 20"#,
            r#"container_perf_events_scaling_ratio{container="",event="cs",id="/a\"\\b",image="",name="",namespace="",pod="",unit="",workload=""} 0.25"#,
            r#"container_perf_events_scaling_ratio{container="",event="cs",id="/c",image="",name="",namespace="",pod="",unit="",workload="",generation="1"} 0.25"#,
        ];
        assert_eq!(Vec::from_iter(lines), expected);
        assert!(text.contains("ktally_event_supported{event=\"cycles\"} 0\n"));
    }

    #[test]
    fn chunks_join_into_one_document() {
        let ids = Vec::from_iter((0..300).map(|n| format!("/{n}")));
        for format in [Format::Prometheus, Format::OpenMetrics] {
            let text = text(&ids, format);
            let distinct: std::collections::BTreeSet<_> = text.lines().collect();
            assert_eq!(distinct.len(), text.lines().count());
            assert_eq!(text.matches("\ncontainer_perf_events").count(), 600);
            assert_eq!(text.matches("# TYPE container_perf_events").count(), 2);
            assert_eq!(text.ends_with("\n# EOF\n"), format == Format::OpenMetrics);
        }
    }
}
