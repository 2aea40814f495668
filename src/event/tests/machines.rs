//! Uncore PMUs, hybrid CPUs, top-down groups and the default set.

use super::*;

#[test]
fn kinds_of_core_can_be_summed() {
    let machine = Machine::hybrid();
    let catalog = machine.catalog();
    let summed = |list| crate::event::sum_kinds_of_core(catalog.parse(list).unwrap());
    let names = |list| Vec::from_iter(summed(list).into_iter().map(|event| event.name));
    assert_eq!(
        names("cycles:u,cs,{cycles,instructions},cpu/event=0x3c/,cycles/name=c/,cycles:u"),
        [
            "cycles:u",
            "cs",
            "cycles",
            "instructions",
            "cpu/event=0x3c/",
            "c",
            "cycles:u"
        ]
    );
    let apart = ["cpu_atom/cycles/", "cpu_core/cycles/"];
    assert_eq!(names("cpu_atom/cycles/,cpu_core/cycles/"), apart);
    assert!(
        summed("topdown-retiring")
            .iter()
            .all(|e| e.kinds().is_empty())
    );

    let sum = summed("instructions:u").remove(0);
    let encoding = |event: &Event| event.perf().unwrap().encoding;
    let opened = sum.kinds().iter().map(|kind| encoding(&sum.on_kind(kind)));
    assert!(
        opened.eq(catalog
            .parse("instructions:u")
            .unwrap()
            .iter()
            .map(encoding))
    );
}

#[test]
fn a_family_name_opens_each_instance() {
    let machine = Machine::intel();
    let catalog = machine.catalog();
    for (list, expected) in [
        ("imc/cas_count_read/", &[110, 111, 120][..]),
        ("CAS_COUNT_READ", &[110, 111, 120]),
        ("uncore_imc/event=1/", &[110, 111, 120]),
        ("imc_1/event=1/", &[111]),
        ("imc*/event=1/", &[110, 111, 120, 130]),
        ("imc*/cas_count_read/", &[110, 111, 120]),
    ] {
        let events = catalog.parse(list).unwrap();
        let types = events.iter().map(|e| e.perf().unwrap().encoding.type_);
        assert_eq!(types.collect::<Vec<_>>(), expected, "{list}");
        assert!(events.iter().all(|event| event.name == list));
    }
}

#[test]
fn sysfs_says_how_to_present_an_event() {
    let machine = Machine::intel();
    let catalog = machine.catalog();
    let reads = &catalog.parse("cas_count_read").unwrap()[0];
    assert_eq!((reads.scale, reads.unit.as_str()), (1.0 / 16384.0, "MiB"));
    let sockets = Scope::Uncore([0, 2].into_iter().collect());
    assert_eq!(reads.perf().unwrap().scope, sockets);
    assert!(only(&catalog, "power/energy-pkg/").per_package);
    assert!(only(&catalog, "level").is_level);
}

#[test]
fn an_open_term_must_be_given() {
    let formats = "event=config:0-7 node=config1:0-7";
    let machine = Machine::new("none").uncore("mesh", 9, formats, "hops=event=2,node=?");
    let catalog = machine.catalog();
    assert_layouts(&catalog, &[("hops/node=5/", "hops/node=5/ 9:2:5")]);
    assert_refusals(&catalog, &[("hops", "mesh/hops,node=N/")]);
}

#[test]
fn a_hybrid_cpu_counts_on_each_kind_of_core() {
    let machine = Machine::hybrid();
    let catalog = machine.catalog();
    let cases = [
        (
            "cycles:u",
            "cpu_atom/cycles:u/ 0:6c00000000, cpu_core/cycles:u/ 0:400000000",
        ),
        (
            "LLC-loads",
            "cpu_atom/LLC-loads/ 3:6c00000002, cpu_core/LLC-loads/ 3:400000002",
        ),
        ("r3c", "cpu_atom/r3c/ 108:3c, cpu_core/r3c/ 4:3c"),
        (
            "cpu/event=1/k",
            "cpu_atom/event=1/k 108:1, cpu_core/event=1/k 4:1",
        ),
        ("cpu_core/cycles/", "cpu_core/cycles/ 0:400000000"),
        (
            "{r1,r2}",
            "{cpu_atom/r1/ 108:1, cpu_atom/r2/ 108:2}, {cpu_core/r1/ 4:1, cpu_core/r2/ 4:2}",
        ),
    ];
    assert_layouts(&catalog, &cases);
    assert!(catalog.take_warnings().is_empty());
    let efficient = Scope::Cores([2, 3].into_iter().collect());
    assert_eq!(only(&catalog, "cpu_atom/cycles/").scope, efficient);
}

#[test]
fn a_cpu_type_picks_one_kind_of_core() {
    let machine = Machine::hybrid();
    let of_type = |kind: &str| {
        machine.catalog_with(Options {
            cpu_type: Some(kind.into()),
            ..Options::default()
        })
    };
    assert_layouts(&of_type("Atom"), &[("r1", "cpu_atom/r1/ 108:1")]);
    assert_refusals(&of_type("big"), &[("r1", "it has cpu_atom and cpu_core")]);
    assert_eq!(of_type("cpu").parse("r1").unwrap().len(), 2);
}

#[test]
fn a_pmu_filter_narrows_only_the_events_that_it_matches() {
    let with_filter = |machine: &Machine, filter: &str| {
        machine.catalog_with(Options {
            pmu_filter: Some(filter.into()),
            ..Options::default()
        })
    };
    let (hybrid, intel) = (Machine::hybrid(), Machine::intel());
    let cases = [("r1,cs", "cpu_atom/r1/ 108:1, cs 1:3")];
    assert_layouts(&with_filter(&hybrid, "cpu_a*"), &cases);
    assert_refusals(&with_filter(&hybrid, "gpu"), &[("cs", "no PMU matches")]);
    for list in ["cas_count_read", "imc/event=1/"] {
        assert_eq!(
            only(&with_filter(&intel, "imc_1"), list).pmu,
            "uncore_imc_1"
        );
    }
}

#[test]
fn the_cpu_term_can_name_a_kind_of_core() {
    let machine = Machine::hybrid();
    let catalog = machine.catalog();
    assert_eq!(only(&catalog, "cs/cpu=cpu_atom/").cpus, "2-3".parse().ok());
    assert_eq!(only(&catalog, "cycles/cpu=3/").pmu, "cpu_atom");
    assert_refusals(
        &catalog,
        &[("cpu_core/cycles,cpu=3/", "none of these CPUs")],
    );
}

#[test]
fn a_group_across_pmus_is_split_with_a_warning() {
    let machine = Machine::intel();
    let catalog = machine.catalog();
    let split = "{cs 1:3, cycles 0:0, r1 4:1}, energy-pkg 131:2";
    assert_layouts(&catalog, &[("{cs,cycles,energy-pkg,r1}", split)]);
    let warning = crate::Warning::EventsRegrouped;
    assert_eq!(catalog.take_warnings(), [warning]);
}

#[test]
fn slots_leads_top_down_events() {
    let machine = Machine::intel();
    let catalog = machine.catalog();
    let cases = [
        ("topdown-retiring", "{slots 4:400, topdown-retiring 4:8000}"),
        (
            "{cycles,r8100,slots}",
            "{slots 4:400, cycles 0:0, r8100 4:8100}",
        ),
        (
            "r8000,cs,slots,r8200",
            "{slots 4:400, r8000 4:8000, r8200 4:8200}, cs 1:3",
        ),
        ("slots,cycles", "slots 4:400, cycles 0:0"),
    ];
    assert_layouts(&catalog, &cases);
    let events = catalog.parse("topdown-retiring:u,cycles").unwrap();
    let is_topdown = events.iter().map(|event| event.perf().unwrap().is_topdown);
    assert!(is_topdown.eq([true, true, false]));
    assert!(events[0].perf().unwrap().encoding.exclude.kernel);

    let on_each_kind = "cpu_atom/topdown-retiring/ 108:c2, \
                        {cpu_core/slots/ 4:400, cpu_core/topdown-retiring/ 4:8000}";
    assert_layouts(
        &Machine::hybrid().catalog(),
        &[("topdown-retiring", on_each_kind)],
    );
    assert_layouts(&Machine::amd().catalog(), &[("r8000", "r8000 4:8000")]);
}

#[test]
fn the_default_set_follows_sysfs() {
    let hardware = |machine: Machine| {
        let events = machine.catalog().defaults(false).unwrap();
        assert!(events.iter().all(|event| event.skippable));
        let software = "task-clock 1:1, context-switches 1:3, cpu-migrations 1:4, page-faults 1:2";
        assert_eq!(layout(&events[..4]), software);
        layout(&events[4..])
    };
    let plain = "cycles 0:0, instructions 0:1, branches 0:4, branch-misses 0:5";
    assert_eq!(hardware(Machine::new("none")), plain);
    assert_eq!(hardware(Machine::intel()), plain);
    let with_stalls = plain.replace("instr", "stalled-cycles-frontend 0:7, instr");
    assert_eq!(hardware(Machine::amd()), with_stalls);
    assert_eq!(hardware(Machine::arm()), plain.replace("0:4", "Absent"));
}

#[test]
fn each_level_of_detail_adds_events() {
    let machine = Machine::intel();
    let counts = [0, 1, 2, 3, 4].map(|level| machine.catalog().detailed(level).unwrap().len());
    assert_eq!(counts, [0, 4, 10, 12, 12]);
}
