//! `ktally why`, and the waits and limits in `top` and `stat --by`, in scenes whose answers are known.

use std::os::unix::fs::symlink;

use rustix::process::Signal;
use serde_json::Value;

use super::Node;
use crate::exact::assert_near;
use crate::support::process::{eventually, ktally, workload};
use crate::support::retry::assert_roughly;
use crate::support::{Need, Process, Stat, Suite};
use crate::waits::scene::{NEEDS, Scene};

pub fn register(suite: &mut Suite) {
    suite.test(&NEEDS, the_neighbour_is_blamed_and_the_bystander_is_not);
    suite.test(&NEEDS, a_culprit_that_has_gone_is_still_named);
    suite.test(&NEEDS, victims_and_culprits_can_be_processes);
    suite.test(&NEEDS, stat_counts_and_sorts_by_waits);
    suite.test(&super::NEEDS, a_command_or_a_signal_ends_it);
    suite.test(&super::NEEDS, bad_flags_are_refused);
    let guest = [&NEEDS[..], &[Need::Guest]].concat();
    suite.test(&guest, a_pods_limit_is_shared_by_its_containers);
}

/// A scene whose cgroups have the names of containers.
struct Pods(Scene, Node);

impl Pods {
    fn new() -> Self {
        Self(Scene::new(), Node::new())
    }

    fn pod(number: u8) -> String {
        format!("kubepods-pod{number:032x}.slice")
    }

    /// Names the container `why/podNUMBER/NAME`, and gives its cgroup's path in the scene.
    fn container(&self, pod: u8, name: &str) -> String {
        let id = format!("{:064x}", fastrand::u128(..));
        let link = format!("var/log/containers/pod{pod}_why_{name}-{id}.log");
        symlink("/var/log/pods/0.log", self.1.file(&link)).unwrap();
        format!("{}/cri-containerd-{id}.scope", Self::pod(pod))
    }

    /// A victim and a hog of two threads on one CPU, and a bystander on another.
    fn contest() -> Self {
        let mut pods = Self::new();
        let bystander = format!("pin {} say moved spin 1000000", Scene::cpus()[1]);
        pods.0.start(&pods.container(3, "bystander"), &bystander);
        pods.0.tasks[0].expect("moved");
        pods.0.busy(&pods.container(1, "victim"));
        let steps = "thread { spin 1000000 } say started spin 1000000";
        pods.0.start(&pods.container(2, "hog"), steps);
        pods.0.tasks[2].expect("started");
        pods
    }

    fn run(&self, subcommand: &str, options: &str, command: &[String]) -> String {
        let line = ktally(&format!("{subcommand} {} {options}", self.1.flag()));
        let output = Process::start(&[&line, command].concat()).finish();
        assert_eq!(output.status, 0, "{output:?}");
        output.stdout
    }

    fn json(&self, options: &str, command: &[String]) -> Vec<Value> {
        let text = self.run("why", &format!("--format json {options}"), command);
        Vec::from_iter(text.lines().map(|line| serde_json::from_str(line).unwrap()))
    }

    /// A row's cells in the first table of `top`.
    fn top<const N: usize>(&self, options: &str, row: &str, titles: [&str; N]) -> [f64; N] {
        let text = self.run("top", &format!("-n 1 {options}"), &[]);
        let line = |end| text.lines().find(|line| line.ends_with(end)).expect(&text);
        let header = text.lines().nth(1).unwrap().split_whitespace();
        let cells = Vec::from_iter(header.zip(line(row).split_whitespace()));
        titles.map(|title| {
            let cell = cells.iter().find(|(own, _)| *own == title);
            cell.and_then(|(_, cell)| cell.parse().ok()).expect(&text)
        })
    }
}

fn seconds(row: &Value, key: &str) -> f64 {
    row[format!("{key}_seconds")].as_f64().unwrap()
}

fn blame(row: &Value, kind: &str, name: &str) -> f64 {
    let causes = row["causes"].as_array().unwrap().iter();
    let causes = causes.filter(|cause| cause["kind"] == kind && cause["name"] == name);
    causes.map(|cause| cause["seconds"].as_f64().unwrap()).sum()
}

fn victims_and_culprits_can_be_processes() {
    let pods = Pods::contest();
    let rows = pods.json("--namespace why --by process --timeout 600", &[]);
    let all = format!("{rows:#?}");
    let row = |task: usize| {
        rows.iter()
            .find(|row| row["pid"] == pods.0.tasks[task].pid())
    };
    let (victim, hog) = (row(1).expect(&all), row(2).expect(&all));
    assert!(hog["container"] == "why/pod2/hog" && hog["exited"] == false);
    let behind_hog = blame(victim, "neighbour", hog["name"].as_str().unwrap());
    assert_near(behind_hog, seconds(hog, "run"), 0.1, &all);
}

/// A task that always wants the CPU waits behind another for as long as that one runs.
fn the_neighbour_is_blamed_and_the_bystander_is_not() {
    let pods = Pods::contest();
    let rows = pods.json("--namespace why --sort name --timeout 1200", &[]);
    let [victim, hog, _] = &rows[..] else {
        panic!("{rows:#?}")
    };
    let (ran, all) = (seconds(hog, "run"), format!("{rows:#?}"));
    assert_near(blame(victim, "neighbour", "why/pod2/hog"), ran, 0.05, &all);
    assert_near(blame(hog, "self", "why/pod2/hog"), ran, 0.05, &all);
    assert_eq!(blame(victim, "neighbour", "why/pod3/bystander"), 0.0);
    let busy = seconds(victim, "run") + seconds(victim, "wait");
    // The elapsed time includes starting and stopping, which take a while on a busy machine.
    assert_roughly!(
        busy >= 1.2 * 0.95 && busy <= seconds(victim, "elapsed"),
        "{all}"
    );
    assert_roughly!(seconds(hog, "caused") >= 0.95 * ran, "{all}");

    let text = pods.run("why", "--pod why/pod1 --timeout 300", &[]);
    assert!(text.starts_with("why/pod1 ran "), "{text}");
    assert!(
        text.contains("%  ") && text.contains("s  why/pod2/hog\n"),
        "{text}"
    );

    let [ran, waited, caused] = pods.top("-I 600", "why/pod2/hog", ["CPU%", "WAIT%", "CAUS%"]);
    assert_roughly!(
        waited > 100.0 && caused > ran / 2.0,
        "{ran}, {waited}, {caused}"
    );
}

fn a_culprit_that_has_gone_is_still_named() {
    let mut pods = Pods::new();
    pods.0.busy(&pods.container(1, "victim"));
    let (job, cpu) = (
        pods.0.top.child(&pods.container(2, "job")),
        Scene::cpus()[0],
    );
    let steps = format!("fork {{ pin {cpu} join {job} spin 200 }} wait rmdir {job} sleep 1100");
    let rows = pods.json("--container victim --", &workload(&steps));
    let blamed = blame(&rows[0], "neighbour", "why/pod2/job");
    assert_near(blamed, 0.2, 0.2, &format!("{rows:#?}"));
}

fn stat_counts_and_sorts_by_waits() {
    let pods = Pods::contest();
    let options = "--by pod --namespace why --sort wait -e cpu-clock,wait_time,throttled_time";
    let report = Stat::new(options).with(&pods.1.flag()).run("sleep 500");
    let waited = |pod| report.sum("wait_time", pod);
    // One task of the first pod always wants the CPU, and two of the second.
    let wanted = |pod| waited(pod) / 1e6 + report.sum("cpu-clock", pod);
    assert_near(wanted("why/pod2"), 2.0 * wanted("why/pod1"), 0.05, &report);
    assert_eq!(report.sum("throttled_time", "why/pod1"), 0.0, "{report}");
    assert!(
        report.text.find("why/pod2") < report.text.find("why/pod1"),
        "{report}"
    );
}

fn a_command_or_a_signal_ends_it() {
    let why = |options: &str, steps: &str| {
        Process::start(&[ktally(&format!("why {options} --")), workload(steps)].concat()).finish()
    };
    let output = why("--format json", "say hello exit 3");
    let is_clean = output.stdout.starts_with('{') && !output.stdout.contains("hello");
    assert!(
        output.status == 3 && is_clean && output.stderr.contains("hello"),
        "{output:?}"
    );
    let output = why("--timeout 100", "sleep 1000000");
    assert!(
        output.status == 0 && output.stdout.ends_with(".\n"),
        "{output:?}"
    );

    let endless = Process::start(&ktally("why --timeout 0"));
    assert!(eventually(|| !endless.bpf_ids("link_id").is_empty()));
    endless.signal(Signal::INT);
    let output = endless.finish();
    assert!(
        output.status == 0 && output.stdout.contains("waited"),
        "{output:?}"
    );
}

fn bad_flags_are_refused() {
    for (options, words) in [
        ("--waits off", "nothing to explain"),
        ("--timeout 1 --pod nobody", "nothing matched --pod 'nobody'"),
        ("-- /nonexistent", "cannot run '/nonexistent'"),
    ] {
        let output = Process::start(&ktally(&format!("why {options}"))).finish();
        let is_refused = output.status == 1 && output.stdout.is_empty();
        assert!(is_refused && output.stderr.contains(words), "{output:?}");
    }
}

/// Each container may use all of the pod's 0.1 CPUs, so none reaches its own limit.
fn a_pods_limit_is_shared_by_its_containers() {
    let mut pods = Pods::new();
    pods.0.limit(&Pods::pod(1), 10);
    for name in ["a", "b", "c"] {
        let container = pods.container(1, name);
        pods.0.limit(&container, 10);
        pods.0.busy(&container);
    }
    for (options, row) in [("--by pod", "why/pod1"), ("", "why/pod1/b")] {
        let [limit, throttled] = pods.top(options, row, ["LIMIT", "THR%"]);
        assert_roughly!(limit == 10.0 && throttled >= 80.0, "{limit}, {throttled}");
    }
    let text = pods.run("why", "--pod pod1 --timeout 1000", &[]);
    assert!(
        text.contains("of it throttled by the pod's limit of 0.1 CPUs"),
        "{text}"
    );
}
