//! Counting only while given BPF programs run.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::support::{Need, Stat, Suite, TracingFilter};

pub fn register(suite: &mut Suite) {
    // Some hosts forbid the trampolines that this takes.
    suite.test(
        &[Need::Bpf, Need::Guest, Need::Alone],
        only_the_given_programs_are_counted,
    );
}

fn only_the_given_programs_are_counted() {
    // Before Linux 5.11, programs count as locked memory.
    let (usual, current, maximum) = (getrlimit(Resource::Memlock), None, None);
    setrlimit(Resource::Memlock, Rlimit { current, maximum }).unwrap();
    let [first, second, unwatched] = [(); 3].map(|()| TracingFilter::load());
    setrlimit(Resource::Memlock, usual).unwrap();
    let options = format!(
        "-e bpf_trace:bpf_trace_printk,cpu-clock -b {},{}",
        first.id(),
        second.id()
    );
    let mut stat = Stat::new(&options).start();
    first.run(700);
    unwatched.run(50);
    second.run(13);
    stat.control("disable");
    first.run(4);
    let report = stat.stop();
    assert_eq!(report.rows[0].value, "713", "{report}");
    assert!(report.rows[1].number() > 0.0, "{report}");
    report.assert_quiet();
}
