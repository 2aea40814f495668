//! Each cgroup's user and system time, against its `cpu.stat`.

use ktally::Monitor;

use crate::containers::top::next_table;
use crate::serve::Exporter;
use crate::support::cgroup::Cgroup;
use crate::support::process::{eventually, ktally};
use crate::support::retry::assert_roughly;
use crate::support::{Need, Process, Scratch, Stat, Suite, machine, retry};

pub fn register(suite: &mut Suite) {
    let needs = &[Need::Cgroup2, Need::Bpf, Need::Alone];
    suite.test(
        needs,
        each_cgroup_has_its_own_and_the_command_keeps_its_line,
    );
    suite.test(needs, metrics_top_and_serve_have_them);
    suite.test(needs, short_processes_add_up_in_a_cgroup_that_is_gone);
}

const IN_KERNEL: &str = "repeat 20 { fork { touch 500 } wait }";

/// In nanoseconds.
fn books(cgroup: &Cgroup) -> [f64; 2] {
    let stat = machine::read(cgroup.path().join("cpu.stat"));
    ["user_usec", "system_usec"].map(|key| machine::values(&stat, key).next().unwrap() as f64 * 1e3)
}

#[track_caller]
fn assert_near(counted: [f64; 2], books: [f64; 2]) {
    let is_near = |i: usize| (counted[i] - books[i]).abs() <= 0.05 * (books[0] + books[1]);
    assert_roughly!(is_near(0) && is_near(1), "{counted:?} for {books:?}");
}

fn each_cgroup_has_its_own_and_the_command_keeps_its_line() {
    let top = Scratch::new();
    let (user, kernel) = (top.child("user"), top.child("kernel"));
    let steps = format!(
        "fork {{ join {kernel} repeat 10 {{ {IN_KERNEL} }} }} join {user} instructions 1000000000 wait"
    );
    let stat = Stat::new(&format!(
        "--bpf-counters -a -e user_time,system_time --for-each-cgroup {},{}",
        user.name, kernel.name
    ));
    let report = stat.workload(&steps).outcome();
    let times = |name: &str| ["user_time", "system_time"].map(|event| report.sum(event, name));
    assert_near(times(&user.name), books(&user));
    assert_near(times(&kernel.name), books(&kernel));
    // The command's own split is made process by process, so only its sum compares.
    let sum = |[user, system]: [f64; 2]| [user + system, 0.0];
    assert_near(sum(times("")), sum(books(&top)));
}

fn metrics_top_and_serve_have_them() {
    let scratch = Scratch::new();
    let job = scratch.child("job");
    let metrics = "-j --metric-only --metric usr=user_time*1e9 --metric sys=system_time*1e9";
    let selections = ["--by cgroup", &format!("--for-each-cgroup {}", job.name)];
    let stats = selections.map(|rows| Stat::new(&format!("{metrics} {rows}")).start());
    let exporter = Exporter::start("-e user_time,system_time");
    let options = "top -I 200 --cumulative --by cgroup -e user_time,system_time";
    let mut top = Process::start(&ktally(options));
    next_table(&mut top);
    let mut worker = Process::worker(&format!("join {job}"));
    while books(&job).iter().sum::<f64>() < 1e9 {
        worker.run(&format!("{IN_KERNEL} instructions 50000000"));
    }
    let books = books(&job);

    for report in stats.map(|running| running.stop()) {
        let line = report.text.lines().find(|line| line.contains(&job.name));
        let row: serde_json::Value = serde_json::from_str(line.expect(&report.text)).unwrap();
        let number = |key| row[key].as_str().expect(&report.text).parse().unwrap();
        assert_near(["usr", "sys"].map(number), books);
    }
    let scrape = exporter.scrape();
    let seconds = |mode| {
        scrape
            .values("ktally_cpu_seconds_total", &[&job.name, mode])
            .sum::<f64>()
    };
    let modes = ["mode=\"user\"", "mode=\"system\""];
    assert_near(modes.map(|mode| 1e9 * seconds(mode)), books);
    let mut shown = [0.0; 2];
    eventually(|| {
        let table = next_table(&mut top);
        if let Some(line) = table.iter().find(|line| line.ends_with(&job.name)) {
            shown = [2, 1].map(|n| {
                line.split_whitespace()
                    .nth_back(n)
                    .unwrap()
                    .parse()
                    .unwrap()
            });
        }
        shown[0] + shown[1] > 0.98 * (books[0] + books[1])
    });
    assert_near(shown, books);
}

fn short_processes_add_up_in_a_cgroup_that_is_gone() {
    let top = Scratch::new();
    let builder = Monitor::builder().events("user_time,system_time");
    let mut monitor = builder.per_process(10_000).open().unwrap();
    let job = top.child("job");
    let mut worker = Process::worker(&format!("join {job}"));
    while books(&job).iter().sum::<f64>() < 2e9 {
        worker.run("repeat 20 { fork { touch 300 instructions 1000000 } wait }");
    }
    drop(worker);
    let books = books(&job);
    std::fs::remove_dir(job.path()).unwrap();
    let frame = monitor.frame().unwrap();
    retry::abandon_if_hidden(&frame.losses);
    let own = (frame.rows.iter()).filter(|row| row.cgroup() == Some(&job.name.as_str().into()));
    let sum = |event| own.clone().filter_map(move |row| row.usage.count(event));
    let counted = [1, 2].map(|event| sum(event).map(|count| count.value as f64).sum());
    assert_near(counted, books);
}
