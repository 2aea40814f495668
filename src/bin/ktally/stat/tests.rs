//! Made-up frames on their way through `stat`.

use std::time::Duration;

use ktally::Snapshot;
use ktally::monitor::describe;
use ktally::view::Period;

use super::Args;
use super::settings::Settings;
use crate::export::{Arranger, GroupCounts, Printer, Style};
use crate::tests::made_up::{Groups, Scene, parse};

/// The CSV and the groups of a run that saw the scene.
pub(crate) fn counts(flags: &str, scene: Scene) -> (String, Vec<GroupCounts>) {
    let settings = Settings::new(&parse::<Args>(flags)).unwrap();
    let (events, mut containers) = (&settings.plan.events, settings.containers.unwrap());
    let header = describe(events);
    scene(&header)
        .iter()
        .for_each(|frame| containers.add(frame));
    let groups = containers.groups(Period::Total);

    let style = Style::Csv {
        separator: ";".into(),
        mark_summary: false,
    };
    let snapshot = Snapshot::new(Duration::from_secs(2), header.events, Vec::new());
    let mut arranger = Arranger::new(events, settings.layout, "/nonexistent".as_ref());
    let printer = Printer::new(events, settings.metrics, settings.layout, style);
    let mut csv = String::new();
    printer.totals(
        &mut csv,
        arranger.arrange(&groups, &snapshot),
        &Default::default(),
    );
    (csv, groups)
}

/// What `stat -x` prints for the scene: each group and its page faults.
pub(crate) fn groups(flags: &str, scene: Scene) -> Groups {
    let (csv, _) = counts(&format!("-e faults {flags}"), scene);
    let lines = csv.lines().map(|line| line.split(';').collect::<Vec<_>>());
    let lines = lines.filter(|fields| fields[2] == "faults");
    Vec::from_iter(lines.map(|fields| (fields[3].to_owned(), fields[0].parse().unwrap())))
}
