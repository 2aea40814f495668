//! The table, the keys and the screen, on made-up frames.

use std::collections::HashMap;
use std::time::Duration;

use ktally::event::Catalog;
use ktally::monitor::describe;
use ktally::view::{Columns, History};
use ktally::{FrameRow, Gauges, Header, Limit, RowId, Waits};
use ratatui::backend::TestBackend;
use ratatui::crossterm::event::KeyCode;

use super::keys::Controls;
use super::screen::Screen;
use super::table::{self, LINGER, Table};
use super::{Args, batch, text};
use crate::tests::made_up::{self, Groups, Scene, parse};

/// What `top --batch --cumulative` prints for the scene: each group and its page faults.
pub(crate) fn groups(flags: &str, scene: Scene) -> Groups {
    let mut rig = Rig::with_flags(&format!("--cumulative {flags}"), true);
    for frame in scene(&rig.header) {
        table::add_interval(&mut rig.history, &frame);
    }
    let text = batch::render(&rig.table(), &rig.controls.view);
    let titles: Vec<_> = text.lines().nth(1).unwrap().split_whitespace().collect();
    let faults = titles.iter().position(|title| *title == "FLT").unwrap();
    let lines = text.lines().skip(2).filter(|line| !line.is_empty());
    let group = |line: &str| {
        let words: Vec<_> = line
            .trim_end_matches(text::FINISHED)
            .split_whitespace()
            .collect();
        (
            words[titles.len() - 1..].join(" "),
            words[faults].parse().unwrap(),
        )
    };
    lines.map(group).collect()
}

struct Rig {
    header: Header,
    history: History,
    controls: Controls,
    has_pmu: bool,
    /// The ids of the cgroups that have not ended.
    living: HashMap<String, u64>,
    rows_made: u64,
}

impl Rig {
    fn new(has_pmu: bool) -> Self {
        Self::with_flags("", has_pmu)
    }

    fn with_flags(flags: &str, has_pmu: bool) -> Self {
        let (mut plan, mut view, outline) = parse::<Args>(flags).prepare().unwrap();
        if flags.is_empty() {
            // A small PMU would leave these out of the default events.
            let misses = Catalog::new(Default::default()).parse("cache-misses,branch-misses");
            plan.events.extend(misses.unwrap());
            view.columns = Columns::new(&describe(&plan.events), &[], Default::default());
        }
        let mut header = describe(&plan.events);
        header.waits = plan.waits;
        Self {
            header,
            history: History::with_samples(table::GRAPH_LENGTH),
            controls: Controls::new(view, outline),
            has_pmu,
            living: HashMap::new(),
            rows_made: 0,
        }
    }

    /// One second in which cgroups run for so many milliseconds. A name with `!` then ends.
    fn second(&mut self, work: &[(&str, u64)]) {
        self.second_with(work, |_| ());
    }

    fn second_with(&mut self, work: &[(&str, u64)], change: impl FnOnce(&mut ktally::Frame)) {
        let rows = work.iter().map(|&(name, millis)| self.row(name, millis));
        let mut frame = made_up::frame(Duration::from_secs(1), rows.collect());
        change(&mut frame);
        table::add_interval(&mut self.history, &frame);
    }

    fn row(&mut self, name: &str, millis: u64) -> FrameRow {
        let path = name.trim_end_matches('!');
        self.rows_made += 1;
        let id = self.living.remove(path).unwrap_or(self.rows_made);
        let mut rates = vec![("context-switches", 30), ("page-faults", 2)];
        if self.has_pmu {
            rates.extend([("cycles", 1000), ("instructions", 1500)]);
            rates.extend([("cache-misses", 30), ("branch-misses", 3)]);
        }
        let counts = Vec::from_iter(rates.iter().map(|&(event, rate)| (event, rate * millis)));
        let mut row = made_up::row(id, path, made_up::usage(&self.header, millis, &counts));
        row.ended = name.ends_with('!');
        if !row.ended {
            self.living.insert(path.into(), id);
        }
        row
    }

    fn table(&self) -> Table {
        let Controls { view, outline, .. } = &self.controls;
        Table::new(&self.history, &self.header, view, outline)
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
            timeline: None,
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
    let work = [
        ("k8s/shop/web/app", 250),
        ("k8s/shop/web/proxy", 100),
        ("k8s/ci/build/cc!", 1000),
        ("cron.service", 150),
        ("idle", 500),
    ];
    let gauges = Gauges::new(vec![Limit::new(work[0].0.into(), 0.25, 10, 8)]);
    let mut waits = Waits::default();
    (waits.neighbours, waits.throttled) = (vec![(RowId(3), 450_000_000)], 150_000_000);
    waits.lengths.0[12] = 100;
    rig.second_with(&work, |frame| {
        (frame.rows[0].gauges, frame.rows[0].waits) = (Some(gauges), Some(waits.into()));
    });
    rig
}

#[test]
fn columns_go_from_the_right_to_fit_eighty() {
    insta::assert_snapshot!(busy_node(true).screen(80, 8), @r"
    ktally  2 CPUs, last 1.0 s: 68% containers, 8% host, 25% idle
      CONTAINER          ▼CPU% LIMIT  THR% WAIT% P99ms CAUS%  NET%   IPC CMPKI BMPKI
      ci/build/cc (done) 100.0     -     -     0     -    45   -45  1.50 20.00  2.00
      shop/web/app        25.0    25    80    60   4.2     0    45  1.50 20.00  2.00
    ▸ (host)              15.0     -     -     0     -     0     0  1.50 20.00  2.00
      shop/web/proxy      10.0     -     -     0     -     0     0  1.50 20.00  2.00
      (idle)              50.0     -     -     -     -     -     -  1.50 20.00  2.00
    q quit  ? help  < > sort  / filter  b group  t tree  c cumulative  p pause
    ");
}

#[test]
fn an_estimate_is_marked_where_it_stands() {
    let mut rig = Rig::new(true);
    let misses = rig.header.positions("cache-misses")[0];
    rig.second_with(&[("k8s/a/exact/c", 500), ("k8s/a/guess/c", 500)], |frame| {
        let count = frame.rows[1].usage.counts[misses].as_mut().unwrap();
        *count += ktally::Count::scaled(0, 500_000_000, 0);
    });
    let screen = rig.screen(100, 6);
    let line = |name| screen.lines().find(|line| line.contains(name)).unwrap();
    assert!(line("exact").contains(" 1.50 20.00  2.00"), "{screen}");
    assert!(line("guess").contains(" 1.50~20.00  2.00"), "{screen}");
    let note = "CMPKI estimated from 66% of the time";
    assert_eq!(line("estimated"), format!("~ {note}"));
    let batch = batch::render(&rig.table(), &rig.controls.view);
    assert!(batch.contains(note) && !batch.contains('~'), "{batch}");
}

#[test]
fn counters_that_count_nothing_lose_their_columns() {
    let rig = busy_node(false);
    let table = rig.table();
    let absent = text::absent_columns(&table, &rig.controls.view).unwrap();
    assert!(absent.contains("IPC, CMPKI, BMPKI"), "{absent}");
    let time = format!("; {}", crate::wall_clock::local_rfc_3339(table.time));
    let text = batch::render(&table, &rig.controls.view);
    assert!(text.lines().next().unwrap().ends_with(&time), "{text}");
    insta::assert_snapshot!(text.replace(&time, ""), @r"
    # at 1.0 s, 2 CPUs, last 1.0 s: 68% containers, 8% host, 25% idle
      CPU%  LIMIT   THR%  WAIT%  P99ms  CAUS%   NET%   CS/s  FLT/s  CONTAINER
     100.0      -      -      0      -     45    -45  30000   2000  ci/build/cc (done)
      25.0     25     80     60    4.2      0     45   7500    500  shop/web/app
      15.0      -      -      0      -      0      0   4500    300  (host)
      10.0      -      -      0      -      0      0   3000    200  shop/web/proxy
      50.0      -      -      -      -      -      -  15000   1000  (idle)
    ");
}

#[test]
fn an_event_that_cannot_be_counted_is_not_shown_as_zero() {
    let mut rig = busy_node(true);
    let mut events = rig.header.events.to_vec();
    for event in &mut events {
        event.supported = event.name != "page-faults";
    }
    rig.header.events = events.into();
    rig.second(&[]);
    let absence = text::absent_columns(&rig.table(), &rig.controls.view).unwrap();
    assert!(absence.contains("for FLT;"), "{absence}");
}

#[test]
fn a_victim_that_gets_no_cpu_at_all_still_shows_its_wait() {
    let mut rig = busy_node(false);
    let columns = &rig.controls.view.columns.list;
    let wait = columns.iter().position(|column| column.key == "wait");
    for (seconds, percent) in [(1, 100.0), (1, 100.0), (0, 0.0)] {
        let mut waits = Waits::default();
        waits.unknown = seconds * 1_000_000_000;
        rig.second_with(&[("k8s/shop/web/app", 0)], |frame| {
            frame.rows[0].waits = Some(waits.into())
        });
        let rows = rig.table().rows;
        let row = rows.iter().find(|row| row.label() == "shop/web/app");
        assert_eq!(row.unwrap().cells[wait.unwrap()].number, Some(percent));
    }
}

#[test]
fn sorting_finds_victims_and_culprits_and_a_selected_row_says_why() {
    let mut rig = busy_node(false);
    rig.press(">>>>>>r");
    assert!(rig.rows().starts_with("ci/build/cc"));
    rig.press("rj");
    let screen = rig.screen(80, 14);
    assert!(rig.rows().starts_with("shop/web/app"));
    for line in [
        "  75% of its wait: ci/build/cc\n",
        "  25% of its wait: throttled by the container's limit of 0.25 CPUs\n",
    ] {
        assert!(screen.contains(line), "{screen}");
    }
}

#[test]
fn without_waits_their_columns_go_without_a_notice() {
    let mut rig = Rig::with_flags("--waits OFF", false);
    rig.second(&[("cron.service", 5)]);
    let (table, view) = (rig.table(), &rig.controls.view);
    let text = batch::render(&table, view) + &text::absent_columns(&table, view).unwrap();
    assert!(!text.contains("WAIT"), "{text}");
    assert!(
        parse::<Args>("--waits off --sort victim")
            .prepare()
            .is_err()
    );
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
}

#[test]
fn old_jobs_are_folded_without_losing_time() {
    let mut rig = Rig::new(false);
    let jobs = vec![("k8s/a/job/c!", 500); History::MAX_FINISHED / 2];
    (0..3).for_each(|_| rig.second(&jobs));
    rig.press("c");
    assert_eq!(rig.rows(), "a/job/c=5000! (other)=2500");
    assert_eq!(rig.history.records().count(), History::MAX_FINISHED + 1);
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
    rig.second_with(&[], |frame| frame.losses.failed_reads = 3);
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
fn a_jump_in_a_recording_shows_what_playing_up_to_there_shows() {
    use super::intervals::{Intervals, Source};
    use super::player::{Jump, Player};

    let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/recording-v1");
    for flags in ["", "--cumulative"] {
        let show = |jumps: &[Jump]| {
            let args = parse::<Args>(flags);
            let recording = ktally::recording::Recording::open(fixture).unwrap();
            let (replay, mut view) = args.monitor.prepare_replay(recording).unwrap();
            let outline = args.arrange(&mut view);
            let mut intervals = Intervals::new(Source::Recorded(replay.into()), None, None);
            let mut player = Player::new(&intervals).unwrap();
            for jump in [None].into_iter().chain(jumps.iter().copied().map(Some)) {
                player.update(&mut intervals, view.period, jump, false);
            }
            let table = intervals.table(&intervals.history, &view, &outline);
            let rows = table
                .rows
                .iter()
                .map(|row| (row.label(), &row.cells, &row.history));
            let [bars, _] = player.timeline().lines(33);
            (
                table.time,
                format!("{:?}", Vec::from_iter(rows)),
                bars.to_string(),
            )
        };
        let played = show(&[Jump::Frames(1); 70]);
        assert_eq!(show(&[Jump::Peak]), played);
        assert_eq!(show(&[Jump::Tenths(10), Jump::Frames(-28)]), played);
        assert_eq!(show(&[Jump::Frames(10), Jump::Seconds(60)]), played);
        assert_eq!(played.2, "▁▁▁▁▁▁▁▁▁▁▁▁▁▁▁▁▁▁▁▁▁▁▁▇▁▁▁▁▁▁╎▁▁");
    }
}
