//! Whatever a cgroup is called, and however idle it is, the output stays well-formed.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use serde_json::Value;

use crate::support::{Backend, GETPPID, Need, Process, Report, Scratch, Stat, Suite, csv, machine};

pub fn register(suite: &mut Suite) {
    let needs = &[Need::Cgroups];
    suite.on_both(needs, a_comma_in_an_argument_can_be_escaped);
    suite.on_both(needs, an_odd_name_is_one_csv_field);
    suite.on_both(needs, an_odd_name_is_valid_json);
    suite.on_both(needs, the_metric_of_an_idle_cgroup_is_never_nan);
}

/// Each name, how it is shown, and how many calls are made under it.
const ODD: [(&[u8], &str, u64); 4] = [
    (b"wa,b", "wa,b", 1),
    (b"wq\"x", "wq\"x", 20),
    (b"w\xff", r"w\xff", 300),
    (b"w\x1b[2J", r"w\x1b[2J", 4000),
];

fn count_odd_names(top: &Scratch, stat: Stat) -> Report {
    let dirs = ODD.map(|(name, ..)| top.path().join(OsStr::from_bytes(name)));
    dirs.iter()
        .for_each(|dir| std::fs::create_dir(dir).unwrap());
    let stat = stat
        .with(&format!("-a --for-each-cgroup ^{}/w.*", top.name))
        .start();
    let mut worker = Process::worker("");
    for (dir, (.., calls)) in dirs.iter().zip(ODD) {
        worker.wait_until_asleep();
        machine::write(dir.join("cgroup.procs"), worker.pid());
        worker.run(&format!("calls {calls}"));
    }
    stat.stop()
}

fn json_rows(report: &Report) -> Vec<Value> {
    let parse = |line| serde_json::from_str(line).unwrap_or_else(|e| panic!("{e}: {report}"));
    report.text.lines().map(parse).collect()
}

fn a_comma_in_an_argument_can_be_escaped(backend: Backend) {
    let top = Scratch::new();
    let odd = top.child("wa,b");
    let stat = Stat::calls(backend).with(&format!(r"-a --for-each-cgroup '{}/wa\,b'", top.name));
    stat.run(&format!("join {odd} calls 10000"))
        .assert_counts(&[10_000]);
}

fn an_odd_name_is_one_csv_field(backend: Backend) {
    let top = Scratch::new();
    let report = count_odd_names(&top, Stat::calls(backend));
    for (_, shown, calls) in ODD {
        assert_eq!(
            report.sum(GETPPID, &top.at(shown).name),
            calls as f64,
            "{report}"
        );
    }
    let mut lines = report.text.lines().filter(|line| line.contains(GETPPID));
    assert!(lines.all(|line| csv::fields(line).len() == 8), "{report}");
}

fn an_odd_name_is_valid_json(backend: Backend) {
    let top = Scratch::new();
    let report = count_odd_names(&top, Stat::calls(backend).with("-j"));
    let rows = json_rows(&report);
    for (_, shown, calls) in ODD {
        let row = rows.iter().find(|row| row["cgroup"] == top.at(shown).name);
        let value = row.and_then(|row| row["counter-value"].as_str());
        assert_eq!(value, Some(format!("{calls}.000000").as_str()), "{report}");
    }
}

fn the_metric_of_an_idle_cgroup_is_never_nan(backend: Backend) {
    let idle = Scratch::new();
    let stat = Stat::new(backend.flag()).with("-j -M cs_per_second");
    let report = stat.cgroups(&[&idle]).run("");
    let rows = json_rows(&report);
    assert!(!rows.is_empty(), "{report}");
    for value in rows.iter().filter_map(|row| row["metric-value"].as_str()) {
        assert!(value == "none" || value.parse() == Ok(0.0), "{report}");
    }
}
