//! The options, terms and events that perf has gained since 6.12.

use super::{column, stat, table};
use crate::support::{GETPPID, Need, Scratch, Stat, Suite, machine};

pub fn register(suite: &mut Suite) {
    let needs = &[Need::Root, Need::TwoCpus, Need::Cgroups, Need::CgroupEvents];
    suite.test(needs, the_cpu_term_counts_only_what_runs_there);
    suite.test(&[Need::Root], the_cpu_term_is_refused_where_it_cannot_hold);
    suite.test(&[], constants_keep_their_value_in_every_interval_and_run);
    suite.test(&[], zero_counts_can_be_hidden);
}

fn the_cpu_term_counts_only_what_runs_there() {
    let (cgroup, [a, b]) = (Scratch::new(), [0, 1].map(|at| machine::cpus()[at]));
    let steps = format!("join {} pin {a} calls 300 pin {b} calls 4000", *cgroup);
    let events =
        format!("-e {GETPPID}/cpu={a}/,{GETPPID}/cpu={b}/,{GETPPID}/cpu={a},cpu={b}/,{GETPPID}");
    let in_cgroup = |options: &str| Stat::new(options).cgroups(&[&cgroup]);
    for stat in [
        Stat::new(""),
        Stat::new("-r 2"),
        in_cgroup(""),
        in_cgroup("--no-bpf-counters"),
    ] {
        let report = stat.with(&events).run(&steps);
        report.assert_counts(&[300, 4000, 4300, 4300]);
    }
    let lines = stat(&format!("-x, -a -A -e cs/cpu={b}/ true")).stderr;
    assert_eq!(column(&lines, 0), [format!("CPU{b}")]);
}

fn the_cpu_term_is_refused_where_it_cannot_hold() {
    let cpu = machine::cpus()[0];
    for (options, words) in [
        ("-e cs/cpu=8191/".to_owned(), "not online"),
        (format!("-e cs/cpu={cpu}/ --bpf-counters"), "BPF cannot"),
        (format!("-e cs/cpu={cpu}/ --by cgroup"), "BPF cannot"),
    ] {
        let output = stat(&format!("{options} true"));
        assert!(
            output.status == 129 && output.stderr.contains(words),
            "{output:?}"
        );
    }
}

fn constants_keep_their_value_in_every_interval_and_run() {
    let cpus = machine::read("/proc/stat");
    let is_cpu = |line: &&str| line.starts_with("cpu") && !line.starts_with("cpu ");
    let online = cpus.lines().filter(is_cpu).count().to_string();
    let events = "-x, -e num_cpus_online,tool/target_cpu/";
    for (options, field) in [
        ("true", 0),
        ("-r 3 true", 0),
        ("-I 10 --summary sleep 0.05", 1),
    ] {
        let values = column(&stat(&format!("{events} {options}")).stderr, field);
        let is_right = values.chunks(2).all(|pair| pair == [&*online, "0"]);
        assert!(is_right && !values.is_empty(), "{options}: {values:?}");
    }
    let lines = stat("-x, --metric n=cs*0+2*num_cpus_online --all-user true").stderr;
    let twice: f64 = table(&lines)[0][5].parse().unwrap();
    assert_eq!((twice / 2.0).to_string(), online, "{lines}");
}

fn zero_counts_can_be_hidden() {
    let names = |options: &str| {
        let output = stat(&format!(
            "-x, -e dummy:u,faults:u,target_cpu,cs:R {options} true"
        ));
        column(&output.stderr, 2).join(" ")
    };
    assert_eq!(names("--hide-zero-events --no-affinity"), "faults:u cs:R");
    let all = "dummy:u faults:u target_cpu cs:R";
    assert_eq!(
        names("--hide-zero-events --no-hide-zero-events --affinity"),
        all
    );
}
