//! Grouping on plain data.

use std::sync::Arc;

use clap::Parser;

use super::{Args, TableArgs, group};
use ktally::Name;
use ktally::event::Catalog;
use ktally::plan::{Cgroups, Selection};
use ktally::workloads::Identity;
use ktally::{Count, Row, RowId, Snapshot, Subject};

#[derive(Parser)]
struct Flags {
    #[command(flatten)]
    select: Args,
    #[command(flatten)]
    table: TableArgs,
}

/// A cgroup, its `namespace|pod|container|image|unit`, its CPU time and its faults.
const MACHINE: [(&str, &str, u64, u64); 10] = [
    ("/", "||||", 1, 0),
    ("slice", "||||", 0, 0),
    ("cron", "||||cron.service", 2, 0),
    ("web-crashed", "shop|web-0|app|web:1|a.scope", 4, 1),
    ("web-restarted", "shop|web-0|app|web:1|b.scope", 8, 1),
    ("web-proxy", "shop|web-0|proxy|envoy|", 16, 9),
    ("web-monitor", "shop|web-0|||", 32, 0),
    ("dns", "system|dns|dns|dns:2|", 64, 3),
    (
        "docker-0123456789abcdef",
        "||Cache|redis|cache.service",
        128,
        0,
    ),
    ("asleep", "||asleep||", 0, 0),
];
const IDLE: u64 = 256;
const ELAPSED: u64 = 1000;

fn identify(cgroup: &Name) -> Arc<Identity> {
    let (_, names, ..) = MACHINE.iter().find(|row| *cgroup == row.0.into()).unwrap();
    let names: Vec<Name> = names.split('|').map(Name::from).collect();
    let id = cgroup.text().replace("docker-", "");
    Arc::new(Identity {
        cgroup: cgroup.clone(),
        id: if names[2].as_bytes().is_empty() {
            ""
        } else {
            &id
        }
        .into(),
        namespace: names[0].clone(),
        pod: names[1].clone(),
        pod_uid: names[1].clone(),
        container: names[2].clone(),
        image: names[3].clone(),
        unit: names[4].clone(),
        ..Identity::default()
    })
}

/// The table's rows, and the patterns that matched nothing.
fn run(flags: &str, cpus: &[Option<u32>]) -> anyhow::Result<(Vec<Row>, Vec<String>)> {
    let flags = Flags::try_parse_from(shlex::split(&format!("x {flags}")).unwrap())?;
    let events = Catalog::new(Default::default()).parse("cpu-clock,faults,duration_time")?;
    let subjects =
        MACHINE.map(|(name, _, time, faults)| (Subject::Cgroup(name.into()), time, faults));
    let subjects = subjects.into_iter().chain([(Subject::Idle, IDLE, 0)]);
    let rows = subjects.flat_map(|(subject, time, faults)| {
        cpus.iter().map(move |&cpu| {
            let counts = [(time, time), (faults, time), (ELAPSED, ELAPSED)]
                .map(|(n, time)| Some(Count::scaled(n, time, time)));
            let mut row = Row::new(RowId(0), subject.clone(), counts.into());
            row.cpu = cpu;
            row
        })
    });
    let (query, order) = (flags.select.query()?, flags.table.order(&events)?);
    let rows = group::table(
        &rows.collect::<Vec<_>>(),
        &Default::default(),
        &query,
        &order,
        identify,
    );
    Ok((rows, query.unmatched()))
}

fn brief(row: &Row) -> String {
    let Subject::Cgroup(label) = &row.subject else {
        panic!("{row:?}");
    };
    format!("{label}={}", row.counts[0].unwrap().value)
}

#[test]
fn every_table_adds_up_to_the_machine() {
    #[rustfmt::skip]
    let cases = [
        ("", "Cache=128 system/dns/dns=64 shop/web-0/(pod)=32 shop/web-0/proxy=16 shop/web-0/app=12 asleep=0 (host)=3"),
        ("--by POD", "(no pod)=128 system/dns=64 shop/web-0=60 (host)=3"),
        ("--by namespace --sort name", "(no namespace)=128 shop=60 system=64 (host)=3"),
        ("--by image", "redis=128 dns:2=64 (no image)=32 envoy=16 web:1=12 (host)=3"),
        ("--by unit --sort name --top 3", "asleep=0 cache.service=128 cron.service=2 (other)=124 (host)=1"),
        ("--by cgroup --pod web-0 --top 1", "web-monitor=32 (other)=220 (host)=3"),
        ("--sort ' Faults' --top 2", "shop/web-0/proxy=16 system/dns/dns=64 (other)=172 (host)=3"),
        ("--pod 'web-*' --container app", "shop/web-0/app=12 (other)=240 (host)=3"),
        ("--namespace ' SHOP,,system\r\n' --by pod", "system/dns=64 shop/web-0=60 (other)=128 (host)=3"),
        ("--pod system/dns", "system/dns/dns=64 (other)=188 (host)=3"),
        ("--container 0123456789aBC --container shop/web-0/proxy", "Cache=128 shop/web-0/proxy=16 (other)=108 (host)=3"),
    ];
    for (flags, expected) in cases {
        let (rows, unmatched) = run(flags, &[None]).unwrap();
        let table: Vec<_> = rows.iter().map(brief).collect();
        assert_eq!(table.join(" "), format!("{expected} (idle)=256"), "{flags}");
        let total: u64 = rows.iter().map(|row| row.counts[0].unwrap().value).sum();
        assert_eq!((total, unmatched.len()), (511, 0), "{flags}");
        assert!(
            rows.iter()
                .all(|row| row.counts[2].unwrap().value == ELAPSED),
            "{flags}"
        );
    }
}

#[test]
fn cpus_stay_apart_and_rows_keep_their_ids() {
    let rows = |flags| run(flags, &[Some(0), Some(3)]).unwrap().0;
    let (all, first) = (rows("--by pod"), rows("--by pod --pod dns"));
    let cells: Vec<_> = first.iter().map(|row| (brief(row), row.cpu)).collect();
    assert_eq!(
        cells[..2],
        [0, 3].map(|cpu| ("system/dns=64".to_owned(), Some(cpu)))
    );
    assert_eq!((first[0].id, first[1].id), (all[2].id, all[3].id));
    assert_ne!(first[0].id, first[1].id);
}

#[test]
fn a_pattern_without_a_match_is_named() {
    let (_, unmatched) = run("--namespace nope --pod dns,web", &[None]).unwrap();
    assert_eq!(unmatched, ["--namespace 'nope'", "--pod 'web'"]);
}

#[test]
fn bad_flags_are_refused_with_the_remedy() {
    for (flags, message) in [
        ("--sort cycles", "one of: cpu, name, cpu-clock, faults"),
        ("--pod ' , '", "--pod ' , ' is empty"),
        ("--container 'a['", "--container 'a[' is not a pattern"),
    ] {
        let error = run(flags, &[None]).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
}

#[test]
fn a_name_is_forgotten_when_the_session_forgets_its_cgroup() {
    for forget_ended in [false, true] {
        let host = tempfile::tempdir().unwrap();
        let flags = Flags::parse_from(["x", "--host-root", host.path().to_str().unwrap()]);
        let mut selector = flags.select.start().unwrap();
        let mut cgroups = Cgroups::new(Selection::Partition);
        cgroups.forget_ended = forget_ended;
        selector.follow(&mut cgroups);

        let job = Name::from(format!("docker/{:064}", 7).as_str());
        cgroups.on_birth.unwrap()(&job);
        let mut row = Row::new(RowId(0), Subject::Cgroup(job), Vec::new());
        row.ended = true;
        let snapshot = Snapshot::new(Default::default(), Default::default(), vec![row]);
        selector.table(&snapshot, &Default::default(), &Default::default());
        assert_eq!(selector.names().is_empty(), forget_ended);
    }
}
