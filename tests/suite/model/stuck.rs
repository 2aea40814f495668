//! A PMU whose counters open and run, but stay at zero.

use crate::compare::{compare_workloads, measurement};
use crate::support::{Backend, Need, Stat, Suite, model};

pub fn register(suite: &mut Suite) {
    let needs = &[Need::Model, Need::Alone];
    suite.on_both(needs, a_stuck_counter_is_reported);
    suite.test(needs, a_stuck_counter_meets_no_limit);
}

const WORK: &str = "instructions 20000000";

fn a_stuck_counter_is_reported(backend: Backend) {
    let run = || Stat::new(&format!("{} -e instructions", backend.flag())).run(WORK);
    run().assert_quiet();
    let _stuck = model::set("stuck", 1);
    run().assert_says(&["stayed at zero"]);
}

fn a_stuck_counter_meets_no_limit() {
    let options = "-r 3 -w 0 -e instructions --max-value instructions=1000G";
    let output = compare_workloads(options, [WORK; 2]);
    assert_eq!(output.status, 0, "{output:?}");

    let _stuck = model::set("stuck", 1);
    let output = compare_workloads(options, [WORK; 2]);
    assert_eq!(output.status, 3, "{output:?}");
    assert_eq!(measurement(&output, 1, "instructions")["incomplete"], true);
}
