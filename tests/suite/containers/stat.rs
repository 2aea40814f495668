//! `stat --by` and its filters.

use std::fs;

use super::{NEEDS, Node};
use crate::support::{Backend, GETPPID, Process, Stat, Suite};

pub fn register(suite: &mut Suite) {
    suite.test(&NEEDS, restarts_and_inner_cgroups_add_up);
    suite.test(&NEEDS, machines_stay_apart_and_replicas_add_up);
    suite.test(&NEEDS, a_name_outlives_its_container);
    suite.test(&NEEDS, a_filter_that_matches_nothing_fails);
}

fn stat(node: &Node, options: &str) -> Stat {
    Stat::calls(Backend::Bpf).with(&format!("{} {options}", node.flag()))
}

fn restarts_and_inner_cgroups_add_up() {
    let node = Node::new();
    let [first, second, proxy, job] = [
        "shop/web/app",
        "shop/web/app",
        "shop/web/proxy",
        "ci/build/cc",
    ]
    .map(|name| node.container(name));
    let _never_selected = node.container("ops/cron/sh");
    let inner = second.child("inner");
    let steps = format!(
        "join {first} calls 1 join {inner} calls 20 join {proxy} calls 300 join {job} calls 4000"
    );
    let cases: [(&str, &[(&str, u64)]); 3] = [
        (
            "--by container --namespace shop",
            &[("shop/web/proxy", 300), ("shop/web/app", 21)],
        ),
        (
            "--by pod --pod web,b*",
            &[("ci/build", 4000), ("shop/web", 321)],
        ),
        ("--by namespace --container app,cc --top 1", &[("ci", 4000)]),
    ];
    for (options, expected) in cases {
        let report = stat(&node, &format!("{options} --sort {GETPPID}")).run(&steps);
        let labels = report.rows.iter().map(|row| row.cgroup.as_str());
        // Its place depends on what else runs on this machine.
        let (host, labels): (Vec<_>, Vec<_>) = labels.partition(|label| *label == "(host)");
        let (named, rest) = labels.split_at(expected.len());
        assert_eq!(
            (rest, host.len()),
            (&["(other)", "(idle)"][..], 1),
            "{report}"
        );
        for (label, (name, calls)) in named.iter().zip(expected) {
            assert_eq!(
                (label, report.sum(GETPPID, label)),
                (name, *calls as f64),
                "{report}"
            );
        }
    }
}

fn machines_stay_apart_and_replicas_add_up() {
    let node = Node::new();
    let cgroups = [
        node.cgroups
            .child("lxc.payload.one/system.slice/nginx.service"),
        node.cgroups.child("lxc.payload.one/init.scope"),
        node.cgroups
            .child("lxc.payload.two/system.slice/nginx.service"),
        node.cgroups.child("slurmstepd.scope/job_4711/step_0"),
        node.container("mall/cart-5d78c9869d-x2lqp/app"),
        node.container("mall/cart-bd6b677dc-6v6ml/app"),
    ];
    let steps = cgroups.iter().zip([1, 2, 4, 8, 16, 32]);
    let steps: String = (steps.map(|(at, calls)| format!("join {at} calls {calls} "))).collect();
    let cases: [(&str, &[(&str, u64)]); 3] = [
        (
            "--by unit",
            &[
                ("lxc/one/nginx.service", 1),
                ("lxc/one/init.scope", 2),
                ("lxc/two/nginx.service", 4),
            ],
        ),
        (
            "--by workload",
            &[("lxc/one", 3), ("slurm/4711", 8), ("mall/cart", 48)],
        ),
        (
            "--by container --container two,4711",
            &[("lxc/two", 4), ("slurm/4711", 8)],
        ),
    ];
    for (options, expected) in cases {
        let report = stat(&node, options).run(&steps);
        for &(row, calls) in expected {
            assert_eq!(report.sum(GETPPID, row), calls as f64, "{row}: {report}");
        }
    }
}

/// Nothing is printed while the job lives, so its name must have been caught at its birth.
fn a_name_outlives_its_container() {
    let node = Node::new();
    let running = stat(&node, "--by container").start();
    let id = format!("{:064x}", fastrand::u128(..));
    let config = node.file(&format!("var/lib/docker/containers/{id}/config.v2.json"));
    fs::write(&config, r#"{"Name":"/brief"}"#).unwrap();
    let reads = Reads::watch(&config);
    let (named, nameless) = (format!("docker-{id}.scope"), "f".repeat(64));
    for (cgroup, calls) in [(&named, 77), (&nameless, 5)] {
        let cgroup = node.cgroups.child(cgroup);
        let steps = format!("join {cgroup} calls {calls} join {}", *node.cgroups);
        drop(Process::worker(&steps));
        fs::remove_dir(cgroup.path()).unwrap();
    }
    reads.wait(&running.process);
    fs::remove_file(config).unwrap();
    let report = running.stop();
    assert_eq!(report.sum(GETPPID, "brief"), 77.0, "{report}");
    assert_eq!(report.sum(GETPPID, "ffffffffffff"), 5.0, "{report}");
}

struct Reads(rustix::fd::OwnedFd);

impl Reads {
    fn watch(file: &std::path::Path) -> Self {
        use rustix::fs::inotify::{CreateFlags, WatchFlags, add_watch, init};
        let watcher = init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).unwrap();
        add_watch(&watcher, file, WatchFlags::CLOSE_NOWRITE).unwrap();
        Self(watcher)
    }

    fn wait(&self, reader: &Process) {
        let was_read = || rustix::io::read(&self.0, &mut [0; 256]).is_ok();
        assert!(
            crate::support::process::eventually(was_read),
            "{}",
            reader.stderr()
        );
    }
}

fn a_filter_that_matches_nothing_fails() {
    let report = stat(&Node::new(), "--pod nobody")
        .workload("calls 1")
        .outcome();
    assert_ne!(report.status, 0, "{report}");
    report.assert_says(&["--pod 'nobody'"]);
}
