//! The machines in `tests/fixtures/reports`, each written by `ktally check --report`.

use super::*;

#[test]
fn every_reported_machine_has_default_events_and_all_that_it_lists() {
    let directory = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/reports");
    for file in std::fs::read_dir(directory).unwrap() {
        let path = file.unwrap().path();
        let machine = Machine::from_report(&std::fs::read_to_string(&path).unwrap());
        let catalog = machine.catalog();
        let defaults = layout(&catalog.defaults(false).unwrap());
        assert!(defaults.contains("instructions"), "{path:?}: {defaults}");
        assert!(!catalog.pmus.cores().is_empty(), "{path:?}");

        for pmu in catalog.pmus.all() {
            for name in pmu.event_names() {
                // An event with an open term does not resolve without a value for it.
                if !pmu.alias(name).unwrap().unwrap().terms.contains('?') {
                    let event = format!("{}/{name}/", pmu.name);
                    let parsed = catalog.parse(&event);
                    assert!(parsed.is_ok(), "{path:?}: {event}: {parsed:?}");
                }
            }
        }
    }
}
