//! A frame as Prometheus or OpenMetrics text, in chunks, so that no response is ever held whole.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use hyper::body::Bytes;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{
    DescriptorEncoder, MetricEncoder, NoLabelSet, prometheus_text, text,
};
use prometheus_client::metrics::MetricType::{Counter, Gauge};
use prometheus_client::registry::Registry;

use super::book::Page;
use super::cost::Cost;
use ktally::{EventInfo, Losses};

const LINES_PER_CHUNK: usize = 128;

/// All that one scrape shows.
#[derive(Debug)]
pub(super) struct Frame {
    pub events: Arc<[EventInfo]>,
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

/// The text of `frame`; each chunk is encoded when it is asked for.
pub(super) fn chunks(
    frame: Arc<Frame>,
    format: Format,
) -> impl Iterator<Item = Result<Bytes, fmt::Error>> + Send {
    let series = frame.page.series.len();
    let step = (LINES_PER_CHUNK / frame.events.len().max(1)).max(1);
    let ranges = (0..series)
        .step_by(step)
        .map(move |first| first..series.min(first + step));
    let totals = ranges.clone().map(Part::Totals);
    let parts = totals
        .chain(ranges.map(Part::Ratios))
        .chain([Part::Exporter]);
    parts.map(move |part| encode(Arc::clone(&frame), part, format))
}

#[derive(Debug)]
enum Part {
    Totals(Range<usize>),
    Ratios(Range<usize>),
    /// The `ktally_*` families, which come last.
    Exporter,
}

fn encode(frame: Arc<Frame>, part: Part, format: Format) -> Result<Bytes, fmt::Error> {
    let (is_last, continues_family) = match &part {
        Part::Totals(range) | Part::Ratios(range) => (false, range.start > 0),
        Part::Exporter => (true, false),
    };
    let mut registry = Registry::default();
    registry.register_collector(Box::new(Chunk { frame, part }));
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
    frame: Arc<Frame>,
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
                self.frame
                    .encode_series(family, range.clone(), |mut line, count| {
                        line.encode_counter::<NoLabelSet, _, u64>(&count.value, None)
                    })
            }
            Part::Ratios(range) => {
                let name = "container_perf_events_scaling_ratio";
                let help = "Share of its running time for which the event had a counter.";
                let family = encoder.encode_descriptor(name, help, None, Gauge)?;
                self.frame
                    .encode_series(family, range.clone(), |mut line, count| {
                        line.encode_gauge(&count.running_share())
                    })
            }
            Part::Exporter => self.frame.encode_exporter(&mut encoder),
        }
    }
}

impl Frame {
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
            let labels = &series.labels;
            let generation = [("generation", series.generation)];
            let generation = &generation[..usize::from(series.generation > 0)];
            for &(index, event) in &events {
                let texts = [
                    ("container", &*labels.container),
                    ("event", event),
                    ("id", &labels.id),
                    ("image", &labels.image),
                    ("name", &labels.name),
                    ("namespace", &labels.namespace),
                    ("pod", &labels.pod),
                ];
                encode_value(
                    family.encode_family(&(texts, generation))?,
                    &series.counts[index],
                )?;
            }
        }
        Ok(())
    }

    fn encode_exporter(&self, encoder: &mut DescriptorEncoder) -> fmt::Result {
        let help = "Events that left container_perf_events_total with dropped series.";
        let mut family = encoder.encode_descriptor("ktally_expired_events", help, None, Counter)?;
        for (index, event) in self.counted_events() {
            let labels = [("event", event)];
            let mut line = family.encode_family(&labels)?;
            line.encode_counter::<NoLabelSet, _, u64>(&self.page.expired[index], None)?;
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::serve::book::Series;
    use crate::serve::labels::Labels;

    fn text(ids: &[String], format: Format) -> String {
        let event = |name: &str, supported| {
            let mut info = EventInfo::new(name);
            info.supported = supported;
            info
        };
        let series = |(generation, id): (u32, &String)| Series {
            labels: Labels::with_id(id).into(),
            generation,
            counts: [ktally::Count::scaled(5, 4, 1); 3].into(),
        };
        let frame = Frame {
            events: [event("cs", true), event("cycles", false), event("cs", true)].into(),
            page: Page {
                series: (0..).zip(ids).map(series).collect(),
                expired: vec![0; 3],
                overflowing: 0,
            },
            losses: Losses::default(),
            cost: Cost::default(),
        };
        let bytes = chunks(frame.into(), format).flat_map(Result::unwrap);
        String::from_utf8(bytes.collect()).unwrap()
    }

    #[test]
    fn series_have_cadvisors_labels_and_names_are_quoted() {
        let text = text(&[r#"/a"\b"#.into(), "/c".into()], Format::Prometheus);
        let lines = text.lines().filter(|line| line.starts_with("container_"));
        let expected = [
            r#"container_perf_events_total{container="",event="cs",id="/a\"\\b",image="",name="",namespace="",pod=""} 20"#,
            r#"container_perf_events_total{container="",event="cs",id="/c",image="",name="",namespace="",pod="",generation="1"} 20"#,
            r#"container_perf_events_scaling_ratio{container="",event="cs",id="/a\"\\b",image="",name="",namespace="",pod=""} 0.25"#,
            r#"container_perf_events_scaling_ratio{container="",event="cs",id="/c",image="",name="",namespace="",pod="",generation="1"} 0.25"#,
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
