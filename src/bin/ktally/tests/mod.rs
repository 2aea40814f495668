//! The same frames and flags give the same groups, order and totals in every subcommand.

pub(crate) mod made_up;

use std::sync::Arc;
use std::time::Duration;

use ktally::view::Columns;
use ktally::{Frame, Header, Name};

use self::made_up::{Groups, frame, parse, row, usage};
use crate::args::{ViewFlags, ensure_matched};
use crate::{serve, stat, top};

/// A cgroup, its `namespace|pod|container|image|unit`, and in each frame in which it runs: its
/// milliseconds, page faults, and instructions in 100 cycles. The faults are powers of two, so a sum
/// of them says which cgroups are in it.
#[rustfmt::skip]
const MACHINE: [(&str, &str, u64, u64, u64); 11] = [
    ("/", "||||", 1, 1, 10),
    ("slice", "||||", 0, 0, 0),
    ("cron", "||||cron.service", 40, 2, 20),
    ("web-crashed", "shop|web-0|app|web:1|", 4, 4, 300),
    ("web-restarted", "shop|web-0|app|web:1|", 8, 8, 300),
    ("web-proxy", "shop|web-0|proxy|envoy|", 16, 256, 200),
    ("web-monitor", "shop|web-0|||", 32, 32, 100),
    ("dns", "system|dns|dns|dns:2|", 64, 64, 50),
    ("docker-0123456789abcdef", "||Cache|redis|cache.service", 128, 16, 70),
    ("job", "ci|build|cc|gcc|", 2, 128, 5),
    ("idle", "||||", 700, 512, 1),
];
const ALL_FAULTS: u64 = 1023;

/// In the first frame one container crashes, and a job ends before its name is known.
/// In the second the container is restarted, and the job's name arrives.
fn scene(header: &Header) -> Vec<Frame> {
    let mut rows = [Vec::new(), Vec::new()];
    for (id, (path, names, millis, faults, instructions)) in (0..).zip(MACHINE) {
        let counts = [
            ("page-faults", faults),
            ("cycles", 100 * millis),
            ("instructions", instructions * millis),
        ];
        let mut row = row(id, path, usage(header, millis, &counts));
        let names: Vec<Name> = names.split('|').map(Name::from).collect();
        let identity = Arc::make_mut(&mut row.identity);
        (identity.namespace, identity.pod) = (names[0].clone(), names[1].clone());
        (identity.pod_uid, identity.container) = (names[1].clone(), names[2].clone());
        (identity.image, identity.unit) = (names[3].clone(), names[4].clone());
        if !names[2].as_bytes().is_empty() {
            identity.id = path.trim_start_matches("docker-").into();
        }
        let owners = [&names[0], &names[2], &names[4]];
        let owner = owners.into_iter().find(|name| !name.as_bytes().is_empty());
        identity.workload = owner.cloned().unwrap_or_default();
        row.ended = matches!(path, "web-crashed" | "job");
        if path == "job" {
            let mut named = row.clone();
            named.usage = Default::default();
            rows[1].push(named);
            let identity = Arc::make_mut(&mut row.identity);
            (identity.namespace, identity.pod) = Default::default();
            identity.settled = false;
        }
        rows[usize::from(path == "web-restarted")].push(row);
    }
    rows.map(|rows| frame(Duration::from_secs(1), rows)).into()
}

fn brief(groups: &Groups) -> String {
    let groups = groups.iter().map(|(name, sum)| format!("{name}={sum}"));
    groups.collect::<Vec<_>>().join(" ")
}

fn check(groups: Groups, expected: &str, context: &str) {
    assert_eq!(
        brief(&groups),
        format!("{expected} (idle)=512"),
        "{context}"
    );
    assert_eq!(groups.iter().map(|(_, sum)| sum).sum::<u64>(), ALL_FAULTS);
}

#[test]
fn stat_top_and_serve_agree() {
    #[rustfmt::skip]
    let cases = [
        ("--by POD", "(no pod)=16 system/dns=64 shop/web-0=300 (host)=3 ci/build=128"),
        ("--by pod --sort ipc", "shop/web-0=300 (no pod)=16 system/dns=64 (host)=3 ci/build=128"),
        ("--by pod --sort ' Page-Faults'", "shop/web-0=300 ci/build=128 system/dns=64 (no pod)=16 (host)=3"),
        ("--by pod --metric cpi=cycles/instructions --sort cpi", "ci/build=128 (host)=3 system/dns=64 (no pod)=16 shop/web-0=300"),
        ("--by namespace --sort name", "(no namespace)=16 ci=128 shop=300 system=64 (host)=3"),
        ("--by workload", "Cache=16 system=64 shop=300 cron.service=2 ci=128 (host)=1"),
        ("--by image", "redis=16 dns:2=64 (host)=3 (no image)=32 envoy=256 web:1=12 gcc=128"),
        ("--by unit", "cache.service=16 system/dns/dns=64 cron.service=2 shop/web-0/(pod)=32 shop/web-0/proxy=256 shop/web-0/app=12 ci/build/cc=128 (host)=1"),
        ("--by pod --namespace ' SHOP,,system\r\n'", "system/dns=64 shop/web-0=300 (host)=3 (other)=144"),
        ("--by image --pod 'web-*' --container app", "(host)=3 web:1=12 (other)=496"),
        ("--by namespace --pod ci/build", "(host)=3 ci=128 (other)=380"),
        ("--by unit --container 0123456789aBC --container shop/web-0/proxy", "cache.service=16 (host)=3 shop/web-0/proxy=256 (other)=236"),
    ];
    for (flags, expected) in cases {
        check(stat::tests::groups(flags, scene), expected, flags);
        check(top::tests::groups(flags, scene), expected, flags);
        check(serve::tests::groups(flags, scene), expected, flags);
    }
}

/// `serve` has no `--top`, and by container or cgroup it keeps a series for each path, as cAdvisor does.
#[test]
fn stat_and_top_agree_on_the_rest() {
    #[rustfmt::skip]
    let cases = [
        ("--by container", "Cache=16 system/dns/dns=64 (host)=3 shop/web-0/(pod)=32 shop/web-0/proxy=256 shop/web-0/app=12 ci/build/cc=128"),
        ("--by pod --sort cycles", "(no pod)=16 system/dns=64 shop/web-0=300 (host)=3 ci/build=128"),
        ("--sort ipc --top 2", "shop/web-0/app=12 shop/web-0/proxy=256 (host)=3 (other)=240"),
        ("--by unit --sort name --top 2", "cache.service=16 ci/build/cc=128 (host)=1 (other)=366"),
        ("--by cgroup --pod web-0 --top 1", "(host)=3 web-monitor=32 (other)=476"),
    ];
    for (flags, expected) in cases {
        check(stat::tests::groups(flags, scene), expected, flags);
        check(top::tests::groups(flags, scene), expected, flags);
    }
    let by_path = "/docker-0123456789abcdef=16 /dns=64 /cron=2 /web-monitor=32 /web-proxy=256 /web-restarted=8 /web-crashed=4 /job=128 /=1";
    check(serve::tests::groups("", scene), by_path, "serve");
}

#[test]
fn every_group_of_stat_has_the_whole_duration_and_keeps_its_cpus_apart() {
    let on_two_cpus = |header: &Header| {
        let mut frames = scene(header);
        let rows = frames.iter_mut().flat_map(|frame| &mut frame.rows);
        rows.for_each(|row| row.cpu = Some(row.id.0 as u32 % 2));
        frames
    };
    let flags = "-e faults,duration_time --by namespace --namespace shop";
    let groups = stat::tests::counts(flags, on_two_cpus).1;
    let shop = groups.iter().find(|group| group.key.to_string() == "shop");
    let values = shop.unwrap().by_cpu.iter().map(|(cpu, counts)| {
        let value = |at: usize| counts[at].map_or(0, |count| count.value);
        (cpu.unwrap(), value(0), value(1))
    });
    assert_eq!(
        Vec::from_iter(values),
        [(0, 40, 2_000_000_000), (1, 260, 0)]
    );
}

#[test]
fn bad_flags_are_refused_with_the_remedy() {
    let run = |flags| {
        let header = Header::default();
        let view = parse::<ViewFlags>(flags).view(Columns::default(), &header)?;
        let mut history = ktally::view::History::default();
        scene(&header).iter().for_each(|frame| history.add(frame));
        view.groups(&history);
        ensure_matched(&view.query)
    };
    for (flags, message) in [
        (
            "--sort cycles",
            "add it with -e or -M, or give --sort one of: cpu, limit",
        ),
        ("--pod ' , '", "--pod ' , ' is empty"),
        ("--container 'a['", "--container 'a[' is not a pattern"),
        (
            "--namespace nope --pod dns,web",
            "nothing matched --namespace 'nope', --pod 'web';",
        ),
    ] {
        let error = run(flags).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
}
