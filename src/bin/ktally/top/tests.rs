//! The model, the keys and the screen, on made-up snapshots.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use clap::Parser;
use ratatui::backend::TestBackend;
use ratatui::crossterm::event::KeyCode;

use super::columns::{Columns, SOFTWARE_EVENTS};
use super::gauges::{Files, Gauges};
use super::keys::Controls;
use super::model::{Host, MAX_FINISHED, Model};
use super::screen::Screen;
use super::table::{LINGER, Table};
use super::{batch, text};
use crate::select::{self, Selector};
use ktally::Name;
use ktally::event::Catalog;
use ktally::plan::Plan;
use ktally::workloads::Identity;
use ktally::{Count, Row, RowId, Snapshot, Subject};

/// A machine whose cgroups are named `k8s/NAMESPACE/POD/CONTAINER`, or after a unit.
#[derive(Default)]
struct Machine {
    gauges: HashMap<Name, Gauges>,
    forgotten: RefCell<Vec<Name>>,
}

impl Host for Machine {
    fn identify(&self, cgroup: &Name) -> Arc<Identity> {
        let mut identity = Identity {
            cgroup: cgroup.clone(),
            settled: true,
            ..Identity::default()
        };
        if let ["k8s", namespace, pod, container] = cgroup.text().split('/').collect::<Vec<_>>()[..]
        {
            (identity.namespace, identity.pod) = (namespace.into(), pod.into());
            (identity.container, identity.id) = (container.into(), container.into());
        } else {
            identity.unit = cgroup.clone();
        }
        Arc::new(identity)
    }

    fn forget(&self, cgroup: &Name) {
        self.forgotten.borrow_mut().push(cgroup.clone());
    }

    fn gauges(&self, cgroup: &Name) -> Option<Gauges> {
        self.gauges.get(cgroup).copied()
    }
}

struct Rig {
    machine: Machine,
    model: Model,
    columns: Columns,
    controls: Controls,
    selector: Selector,
    /// What each event counts in a millisecond of CPU time.
    rates: Vec<u64>,
    snapshot: Snapshot,
    rows_made: u64,
}

impl Rig {
    fn new(has_pmu: bool) -> Self {
        #[derive(Parser)]
        struct Flags {
            #[command(flatten)]
            select: select::Args,
        }
        let (mut plan, catalog) = (Plan::default(), Catalog::new(Default::default()));
        let list = format!("{SOFTWARE_EVENTS},cycles,instructions,cache-misses,branch-misses");
        plan.events = catalog.skippable(&list).unwrap();
        let columns = Columns::plan(&mut plan, &catalog, &[], &Default::default()).unwrap();
        let rate = |name: &str| match name.trim_end_matches('/').rsplit('/').next().unwrap() {
            "context-switches" => 30,
            "page-faults" => 2,
            _ if !has_pmu => 0,
            "instructions" => 1500,
            "cache-misses" => 30,
            "branch-misses" => 3,
            _ => 1000,
        };
        let info = |event: &ktally::event::Event| ktally::EventInfo::new(&event.name);
        Self {
            machine: Machine::default(),
            model: Model::default(),
            columns,
            controls: Controls::default(),
            selector: Flags::parse_from(["top"]).select.start().unwrap(),
            rates: plan.events.iter().map(|event| rate(&event.name)).collect(),
            snapshot: Snapshot::new(
                Duration::ZERO,
                plan.events.iter().map(info).collect(),
                Vec::new(),
            ),
            rows_made: 0,
        }
    }

    /// One second in which cgroups run for so many milliseconds. A name with `!` then ends.
    fn second(&mut self, work: &[(&str, u64)]) {
        let rows = &mut self.snapshot.rows;
        rows.retain(|row| !row.ended);
        let living = rows.len();
        for &(name, millis) in work {
            let subject = match name.trim_end_matches('!') {
                "idle" => Subject::Idle,
                name => Subject::Cgroup(name.into()),
            };
            let at = rows[..living].iter().position(|row| row.subject == subject);
            let at = at.unwrap_or_else(|| {
                self.rows_made += 1;
                rows.push(Row::new(RowId(self.rows_made), subject, Vec::new()));
                rows.len() - 1
            });
            let time = millis * 1_000_000;
            let counts = self
                .rates
                .iter()
                .map(|rate| Some(Count::scaled(rate * millis, time, time)));
            select::add(&mut rows[at].counts, &counts.collect::<Vec<_>>());
            rows[at].ended = name.ends_with('!');
        }
        self.snapshot.elapsed += Duration::from_secs(1);
        self.model.advance(self.snapshot.clone(), &self.machine);
    }

    fn table(&self) -> Table {
        Table::new(
            &self.model,
            &self.columns,
            &self.controls.view,
            self.selector.query(),
        )
    }

    fn press(&mut self, keys: &str) {
        for key in keys.chars() {
            let code = match key {
                '\n' => KeyCode::Enter,
                '\x1b' => KeyCode::Esc,
                key => KeyCode::Char(key),
            };
            self.controls.press(code.into(), Some(&self.table()));
        }
    }

    /// Each row as `INDENTED-NAME=CPU`, with `!` if it has finished.
    fn rows(&self) -> String {
        let rows = self.table().rows.into_iter().map(|row| {
            let (indent, cpu) = (">".repeat(row.depth()), row.cells[0].number.unwrap());
            format!(
                "{indent}{}={cpu}{}",
                row.label(),
                if row.finished { "!" } else { "" }
            )
        });
        rows.collect::<Vec<_>>().join(" ")
    }

    fn screen(&mut self, width: u16, height: u16) -> String {
        let mut terminal = ratatui::Terminal::new(TestBackend::new(width, height)).unwrap();
        let screen = Screen {
            table: &self.table(),
            columns: &self.columns,
            unmatched: None,
        };
        terminal
            .draw(|frame| screen.draw(frame, &mut self.controls))
            .unwrap();
        let cells = terminal
            .backend()
            .buffer()
            .content
            .chunks(width.max(1).into());
        let lines = cells.map(|line| line.iter().map(|cell| cell.symbol()).collect::<String>());
        lines.map(|line| format!("{}\n", line.trim_end())).collect()
    }
}

fn busy_node(has_pmu: bool) -> Rig {
    let mut rig = Rig::new(has_pmu);
    let throttled = Gauges {
        limit: Some(0.25),
        periods: 10,
        throttled: 8,
        waited: Some(600_000),
    };
    rig.machine
        .gauges
        .insert("k8s/shop/web/app".into(), throttled);
    rig.second(&[
        ("k8s/shop/web/app", 250),
        ("k8s/shop/web/proxy", 100),
        ("k8s/ci/build/cc!", 1000),
        ("cron.service", 150),
        ("idle", 500),
    ]);
    rig
}

#[test]
fn every_column_fits_eighty() {
    insta::assert_snapshot!(busy_node(true).screen(80, 8), @r"
    ktally  2 CPUs, last 1.0 s: 68% containers, 8% host, 25% idle
      CONTAINER           HIST ▼CPU% LIMIT  THR% WAIT%   IPC CMPKI BMPKI  CS/s FLT/s
      ci/build/cc (done)     ▇ 100.0     -     -     -  1.50 20.00  2.00 30000  2000
      shop/web/app           ▂  25.0    25    80    60  1.50 20.00  2.00  7500   500
    ▸ (host)                 ▂  15.0     -     -     -  1.50 20.00  2.00  4500   300
      shop/web/proxy         ▁  10.0     -     -     -  1.50 20.00  2.00  3000   200
      (idle)                    50.0     -     -     -  1.50 20.00  2.00 15000  1000
    q quit  ? help  < > sort  / filter  b group  t tree  c cumulative  p pause
    ");
}

#[test]
fn an_estimate_is_marked_where_it_stands() {
    let mut rig = Rig::new(true);
    rig.second(&[("k8s/a/exact/c", 0), ("k8s/a/guess/c", 0)]);
    let events = rig.snapshot.events.iter();
    let misses = events
        .map(|e| &e.name)
        .rposition(|n| n.contains("cache-misses"));
    let missed = Count::scaled(0, 500_000_000, 0);
    *rig.snapshot.rows[1].counts[misses.unwrap()]
        .as_mut()
        .unwrap() += missed;
    rig.second(&[("k8s/a/exact/c", 500), ("k8s/a/guess/c", 500)]);
    let screen = rig.screen(80, 6);
    let line = |name| screen.lines().find(|line| line.contains(name)).unwrap();
    assert!(line("exact").contains(" 1.50 20.00  2.00"), "{screen}");
    assert!(line("guess").contains(" 1.50~20.00  2.00"), "{screen}");
    let note = "CMPKI estimated from 66% of the time";
    assert_eq!(line("estimated"), format!("~ {note}"));
    let batch = batch::render(&rig.table(), &rig.columns, &rig.controls.view);
    assert!(batch.contains(note) && !batch.contains('~'), "{batch}");
}

#[test]
fn counters_that_count_nothing_lose_their_columns() {
    let rig = busy_node(false);
    let table = rig.table();
    assert!(
        rig.columns
            .absence(&table.shown)
            .unwrap()
            .contains("IPC, CMPKI, BMPKI")
    );
    insta::assert_snapshot!(batch::render(&table, &rig.columns, &rig.controls.view), @r"
    # at 1.0 s, 2 CPUs, last 1.0 s: 68% containers, 8% host, 25% idle
      CPU%  LIMIT   THR%  WAIT%   CS/s  FLT/s  CONTAINER
     100.0      -      -      -  30000   2000  ci/build/cc (done)
      25.0     25     80     60   7500    500  shop/web/app
      15.0      -      -      -   4500    300  (host)
      10.0      -      -      -   3000    200  shop/web/proxy
      50.0      -      -      -  15000   1000  (idle)
    ");
}

#[test]
fn an_event_that_cannot_be_counted_is_not_shown_as_zero() {
    let mut rig = busy_node(true);
    let mut events = rig.snapshot.events.to_vec();
    for event in &mut events {
        event.supported = event.name != "page-faults";
    }
    rig.snapshot.events = events.into();
    rig.second(&[]);
    let absence = rig.columns.absence(&rig.table().shown).unwrap();
    assert!(absence.contains("for FLT;"), "{absence}");
}

#[test]
fn a_victim_that_gets_no_cpu_at_all_still_shows_its_wait() {
    let (mut rig, victim) = (busy_node(false), Name::from("k8s/shop/web/app"));
    let wait = rig.columns.list.iter().position(|c| c.key == "wait");
    for (micros, percent) in [(1_000_000, 100.0), (1_000_000, 100.0), (0, 0.0)] {
        let gauges = rig.machine.gauges.get_mut(&victim).unwrap();
        gauges.waited = gauges.waited.map(|waited| waited + micros);
        rig.second(&[]);
        let rows = rig.table().rows;
        let row = rows.iter().find(|row| row.label() == "shop/web/app");
        assert_eq!(row.unwrap().cells[wait.unwrap()].number, Some(percent));
    }
}

#[test]
fn keys_sort_filter_group_and_fold() {
    #[rustfmt::skip]
    let cases = [
        ("", "ci/build/cc=100! shop/web/app=25 (host)=15 shop/web/proxy=10"),
        ("r", "shop/web/proxy=10 (host)=15 shop/web/app=25 ci/build/cc=100!"),
        ("<", "ci/build/cc=100! shop/web/app=25 shop/web/proxy=10 (host)=15"),
        (">>", "shop/web/app=25 ci/build/cc=100! (host)=15 shop/web/proxy=10"),
        ("/PROX\n", "(host)=15 shop/web/proxy=10 (other)=125"),
        ("/q\x1bb", "ci/build=100! shop/web=35 (host)=15"),
        ("jjj\n", "ci/build/cc=100! shop/web/app=25 (host)=15 >cron.service=15 shop/web/proxy=10"),
        ("t", "ci=100! >build=100! >>cc=100! shop=35 >web=35 >>app=25 >>proxy=10 (host)=15 >cron.service=15"),
        ("tjjj--", "ci=100! shop=35 >web=35 >>app=25 >>proxy=10 (host)=15 >cron.service=15"),
    ];
    for (keys, expected) in cases {
        let mut rig = busy_node(true);
        rig.press(keys);
        assert_eq!(rig.rows(), format!("{expected} (idle)=50"), "{keys:?}");
    }
}

#[test]
fn restarts_add_up_and_finished_jobs_linger() {
    let mut rig = Rig::new(false);
    rig.second(&[("k8s/a/crash/c!", 500), ("k8s/a/job/c!", 250)]);
    rig.second(&[("k8s/a/crash/c", 250)]);
    assert_eq!(rig.rows(), "a/crash/c=25 a/job/c=0!");
    (0..LINGER.as_secs()).for_each(|_| rig.second(&[]));
    assert_eq!(rig.rows(), "a/crash/c=0");
    rig.press("c");
    assert_eq!(rig.rows(), "a/crash/c=0.75 a/job/c=0.25!");
    assert_eq!(rig.machine.forgotten.borrow().len(), 2);
}

#[test]
fn old_jobs_are_folded_without_losing_time() {
    let mut rig = Rig::new(false);
    let jobs = vec![("k8s/a/job/c!", 500); MAX_FINISHED / 2];
    (0..3).for_each(|_| rig.second(&jobs));
    rig.press("c");
    assert_eq!(rig.rows(), "a/job/c=5000! (other)=2500");
    assert_eq!(rig.model.records().count(), MAX_FINISHED + 1);
    assert_eq!(rig.machine.forgotten.borrow().len(), 3 * jobs.len());
}

#[test]
fn any_size_can_be_drawn() {
    let mut rig = busy_node(true);
    rig.second(&[("k8s/名前空間名前空間/\x1b[2J/コンテナコンテナコンテナ", 5)]);
    for keys in ["", "tG", "/", "\n?"] {
        rig.press(keys);
        for (width, height) in [0, 1, 7, 26, 33, 79, 400]
            .into_iter()
            .zip([0, 1, 2, 5, 24, 3, 9])
        {
            assert!(!rig.screen(width, height).contains('\x1b'));
        }
    }
}

#[test]
fn the_selection_scrolls_and_losses_stay_in_sight() {
    let mut rig = busy_node(true);
    rig.snapshot.losses.failed_reads = 3;
    rig.second(&[]);
    rig.press("G");
    let screen = rig.screen(80, 8);
    assert!(
        screen.contains("  (idle)") && !screen.contains("ci/build"),
        "{screen}"
    );
    assert!(screen.contains("3 counter reads failed"), "{screen}");
}

#[test]
fn numbers_and_names_fit_their_width() {
    let numbers = [0.04, 99.96, 1234.5, 99_999.0, 100_000.0, 999_600.0, 2.5e9];
    let expected = ["0.0", "100.0", "1234", "99999", "100k", "1.0M", "2.5G"];
    assert_eq!(numbers.map(|number| text::compact(number, 1)), expected);
    assert_eq!(text::elide("shop/web-5d8f7c/app", 11), "shop/…c/app");
    let scope = format!("a.slice/docker-{}.scope", "c".repeat(64));
    assert_eq!(
        text::shorten_ids(&scope),
        "a.slice/docker-cccccccccccc.scope"
    );
    assert_eq!(text::elide("名前空間名前空間", 7), "名…間");
}

#[test]
fn both_versions_of_the_cgroup_files_are_read() {
    let stat = "usage_usec 9\nnr_periods 10\nnr_throttled 4\n";
    let pressure = "some avg10=0.00 avg60=0.00 avg300=0.00 total=77\nfull avg10=0.00 total=5\n";
    let v2 = [
        ("cgroup/a/cpu.max", "50000 100000\n"),
        ("cgroup/a/cpu.stat", stat),
        ("cgroup/a/cpu.pressure", pressure),
    ];
    let v1 = [
        ("cpu/cpu.cfs_period_us", ""),
        ("cpu/a/cpu.cfs_quota_us", "50000\n"),
        ("cpu/a/cpu.cfs_period_us", "100000\n"),
        ("cpu/a/cpu.stat", stat),
        ("unified/cgroup.controllers", ""),
        ("unified/a/cpu.pressure", pressure),
    ];
    for (mount, files) in [("cgroup", &v2[..]), ("perf_event", &v1)] {
        let tree = tempfile::tempdir().unwrap();
        for (file, text) in files {
            let path = tree.path().join(file);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        let files = Files::new(&tree.path().join(mount));
        let gauges = files.read(&"a".into()).unwrap();
        let read = (gauges.limit, gauges.throttled_share(), gauges.waited);
        assert_eq!(read, (Some(0.5), Some(0.4), Some(77)));
        assert_eq!(files.read(&"gone".into()), None);
    }
}
