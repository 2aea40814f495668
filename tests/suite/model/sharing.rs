//! Runs use each other's counters, check them first, and give them back as they leave.

use std::os::fd::AsRawFd;

use libbpf_rs::{MapCore, MapFlags, MapHandle};
use perf_event_open_sys::bindings::PERF_COUNT_HW_CACHE_REFERENCES;
use rustix::process::Signal;

use crate::containers::top::next_table;
use crate::exact::assert_near;
use crate::exact::privileges::{CAPABLE, paranoid};
use crate::serve::Exporter;
use crate::support::model::{self, Pace};
use crate::support::process::ktally;
use crate::support::retry::assert_roughly;
use crate::support::{Need, Process, Scratch, Stat, Suite};

pub fn register(suite: &mut Suite) {
    let any = &[Need::Model, Need::Cgroups, Need::Bpf, Need::Alone];
    suite.test(any, top_beside_an_unprivileged_exporter_opens_no_counter);
    let uniform = &[Need::UniformModel, Need::Cgroups, Need::Bpf, Need::Alone];
    suite.test(uniform, a_counter_of_another_event_is_not_adopted);
    suite.test(uniform, every_kind_of_run_frees_its_counters_as_it_ends);
    suite.test(uniform, only_the_last_user_frees_a_shared_counter);
}

fn top_beside_an_unprivileged_exporter_opens_no_counter() {
    let _level = paranoid(2);
    model::wait_until_unused();
    let exporter = Exporter::launch(CAPABLE, "");
    let alone = model::statistic("live");
    let mut top = Process::start(&ktally("top -I 50"));
    next_table(&mut top);
    assert_eq!(model::statistic("live"), alone);

    // The exporter cannot see programs, and must still know that it is not the last.
    exporter.process.signal(Signal::TERM);
    assert_eq!(exporter.process.finish().status, 0);
    let table = (0..4).map(|_| next_table(&mut top)).last().unwrap();
    assert!(
        table[1].contains("IPC") && !table[0].contains("estimated"),
        "{table:#?}"
    );
    assert!(!top.stderr().contains("came online"), "{}", top.stderr());
}

fn a_counter_of_another_event_is_not_adopted() {
    let (top, pace) = (Scratch::new(), Pace { rate: 2, ipc: 3 });
    let mut worker = Process::worker(&format!("join {} pin 0 name {pace}", *top));
    let _room = model::set("general", 6);
    // The substitute differs from the first in its event, and from the second in its flags.
    for event in ["branches:GH", "cache-references:u"] {
        let watch = || Stat::new(&format!("--bpf-counters -e {event}")).cgroups(&[&top]);
        let first = watch().start();
        let substitute = model::open_on_first_cpu(PERF_COUNT_HW_CACHE_REFERENCES);
        let maps = first.process.bpf_ids("map_id").into_iter();
        let maps = maps.map(|id| MapHandle::from_map_id(id as u32).unwrap());
        for array in maps.filter(|map| map.name() == "ktally_shared") {
            let descriptor = substitute.as_raw_fd().to_ne_bytes();
            array.update(&[0; 4], &descriptor, MapFlags::ANY).unwrap();
        }
        std::thread::sleep(std::time::Duration::from_millis(50));

        let open_before = model::statistic("live");
        let (second, truth) = (watch().start(), pace.watch());
        assert_eq!(model::statistic("live"), open_before + 1, "{event}");
        worker.run("spin 20");
        let report = second.stop();
        let name = event.split(':').next().unwrap();
        assert_near(report.rows[0].number(), truth.count(name), 0.005, &report);
        first.stop();
        drop(substitute);
        model::wait_until_unused();
    }
}

/// Asks the model. A counter opened as a probe would get a turn whenever the kernel rotates events.
fn are_counters_free() -> bool {
    model::statistic("counting") == 0
}

fn every_kind_of_run_frees_its_counters_as_it_ends() {
    for events in ["branches", "{branches,faults}"] {
        let stat = Stat::new(&format!("--by cgroup -e {events}")).start();
        assert!(!are_counters_free(), "{events}");
        stat.stop();
        assert!(are_counters_free(), "{events}");
    }
    let exporter = Exporter::launch("", "-e branches");
    exporter.process.signal(Signal::TERM);
    exporter.process.finish();
    assert!(are_counters_free(), "serve");

    let mut top = Process::start(&ktally("top -I 50 -e branches"));
    next_table(&mut top);
    top.signal(Signal::TERM);
    assert_eq!(top.finish().status, 143);
    assert!(are_counters_free(), "top");
}

fn only_the_last_user_frees_a_shared_counter() {
    for opener_is_last in [true, false] {
        model::wait_until_unused();
        let mut runs = [(); 2].map(|()| Stat::new("--by cgroup -e branches").start());
        if opener_is_last {
            runs.reverse();
        }
        let [earlier, last] = runs;
        earlier.stop();
        assert!(!are_counters_free(), "{opener_is_last}");
        let report = last.stop();
        if opener_is_last {
            assert!(are_counters_free());
        } else {
            // Without the descriptors, a run can only wait for as long as the kernel usually takes.
            assert_roughly!(are_counters_free(), "the counters outlived their last user");
        }
        report.assert_quiet();
    }
}
