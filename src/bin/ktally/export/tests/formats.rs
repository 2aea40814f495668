//! Snapshots of each format. `$` marks the end of a line, since trailing blanks are part of it.

use super::*;
use crate::export::{CgroupColumn, Split};
use crate::sys::locale::Numeric;
use ktally::event::Tool;
use ktally::host::Level;

fn in_all_formats(print: impl Fn(Style) -> String) -> String {
    [text(), csv(","), Style::Json]
        .map(print)
        .join("----\n")
        .replace('\n', "$\n")
}

/// Events with every kind of line: scaled, starved, missing, and with none, one or two metrics.
fn mixed() -> Case {
    let events = vec![
        clock(),
        event("cs", 1, 3),
        event("cycles", 0, 0),
        event("stalled-cycles-frontend", 0, 7),
        event("instructions", 0, 1),
        event("branches", 0, 4),
        event("branch-misses", 0, 5),
        event("cache-misses", 0, 3),
        Event::new("ref-cycles", Source::Absent),
        Event {
            unit: "ns".into(),
            ..Event::new("system_time", Source::Tool(Tool::System))
        },
    ];
    let counts = [
        whole(1_500_250_000),
        whole(4321),
        Some(Count::scaled(1_000_000_000, SECOND, SECOND / 3)),
        whole(450_000_000),
        whole(4_500_000_000),
        whole(900_000),
        whole(225_000),
        Some(Count::scaled(0, SECOND, 0)),
        Some(Count::default()),
        Some(Count::default()),
    ];
    Case::new(events, vec![row(Subject::Target, None, &counts)])
}

#[test]
fn totals() {
    let mut case = mixed();
    case.footer.command_times = Some((Duration::from_micros(1_500_300), Duration::ZERO));
    case.footer.watchdog_hint = true;
    insta::assert_snapshot!(in_all_formats(|style| case.totals(style)));
}

#[test]
fn metric_only() {
    let mut case = mixed();
    case.layout.metric_only = true;
    case.layout.cgroups = CgroupColumn::Outermost;
    case.runs[0][0].subject = cgroup("busy");
    case.runs[0].push(row(cgroup("idle"), None, &[Some(Count::default()); 10]));
    insta::assert_snapshot!(in_all_formats(
        |style| case.totals(style.clone()) + &case.intervals(style)
    ));
}

#[test]
fn repeats() {
    let run = |ns, switches| vec![row(Subject::Target, None, &[whole(ns), whole(switches)])];
    let mut case = Case::new(vec![clock(), event("cs", 1, 3)], run(1_000_000, 7));
    case.runs.extend([run(2_000_000, 7), run(6_000_000, 7)]);
    case.layout.repeated = true;
    case.footer.table = true;
    insta::assert_snapshot!(in_all_formats(|style| case.totals(style)));
}

#[test]
fn intervals_of_cgroups_by_socket() {
    let sysfs = machine();
    let rows = ["/", "a,\"b\"", "=c\x1b[2J"].into_iter().flat_map(|name| {
        (1..4).map(move |cpu| {
            row(
                cgroup(name),
                Some(cpu),
                &[whole(250_000_000), whole(cpu.into())],
            )
        })
    });
    let mut case = Case::new(vec![clock(), event("cs", 1, 3)], rows.collect());
    case.layout.split = Split::Cpus(Level::Socket);
    case.layout.cgroups = CgroupColumn::Outermost;
    case.sysfs = sysfs.path().into();
    insta::assert_snapshot!(in_all_formats(|style| case.intervals(style)));
}

#[test]
fn threads() {
    let thread = |comm: &str, tid| {
        row(
            Subject::Thread {
                tid,
                comm: comm.into(),
            },
            None,
            &[whole(tid.into())],
        )
    };
    let mut case = Case::new(
        vec![event("cs", 1, 3)],
        vec![thread("kworker/0:1-a b", 7), thread("漢字", 1234567)],
    );
    case.layout.split = Split::Threads;
    insta::assert_snapshot!(in_all_formats(|style| case.intervals(style)));
}

#[test]
fn colour_and_a_locale_keep_the_columns() {
    let numeric = Numeric {
        decimal_point: ",".into(),
        thousands_separator: "\u{202f}".into(),
        grouping: vec![3],
    };
    let style = Style::Text(TextStyle {
        title: "'x'".into(),
        numeric,
        colour: true,
    });
    insta::assert_snapshot!(
        mixed()
            .totals(style)
            .replace('\x1b', "ESC")
            .replace('\n', "$\n")
    );
}

#[test]
fn the_heading_returns_after_26_intervals() {
    let mut case = Case::new(vec![clock()], vec![row(Subject::Target, None, &[whole(1)])]);
    case.runs = vec![case.runs[0].clone(); 53];
    let printed = case.intervals(text());
    let headings = printed
        .lines()
        .enumerate()
        .filter(|(_, line)| line.starts_with('#'));
    assert!(headings.map(|(number, _)| number).eq([0, 27, 54]));
}

#[test]
fn the_cgroup_column_can_fit_the_longest_name() {
    let rows =
        ["shop/web-7d9f8-x2lqp/envoy", "(host)"].map(|name| row(cgroup(name), None, &[whole(1)]));
    let mut case = Case::new(vec![clock()], rows.into());
    case.layout.cgroups = CgroupColumn::Outermost;
    for (align, expected) in [(false, [84, 74]), (true, [84, 84])] {
        case.layout.align_cgroups = align;
        let printed = case.totals(text());
        let columns: Vec<_> = printed.lines().filter_map(|line| line.find('#')).collect();
        assert_eq!(columns, expected);
    }
    case.runs[0][0].subject = cgroup(&"k".repeat(200));
    let printed = case.totals(text());
    assert!(
        printed
            .lines()
            .filter_map(|line| line.find('#'))
            .eq([258, 258])
    );
}
