//! What programs read from `perf list` and `perf --version`, under perf 6.12 and under the link.

use super::script;
use crate::support::{Need, Suite};

pub fn register(suite: &mut Suite) {
    for (name, command) in PROBES {
        let (name, needs) = (
            format!("stat::differential_{name}"),
            [Need::Perf, Need::Root],
        );
        suite.named(&name, &needs, move || compare(command));
    }
    let needs = [Need::Perf, Need::Root, Need::UniformModel];
    for (name, command) in MODEL_PROBES {
        let name = format!("stat::differential_model::{name}");
        suite.named(&name, &needs, move || compare(command));
    }
}

const PROBES: [(&str, &str); 4] = [
    // toplev, lkp-tests and Mesos take the first two numbers of the third word.
    (
        "version",
        "perf --version | cut -d. -f1,2; perf -v | cut -d. -f1,2",
    ),
    // PerfSpect reads it by line, and ends an event at a brace in the first column.
    (
        "json_list",
        "perf list --json sw | sed '/task-clock/q'; perf list --json sw | tail -n2",
    ),
    // lkp-tests counts every name that has a kind after it.
    ("kinds", "perf list software | grep 'event]$'"),
    // PerfSpect takes the first word of these lines.
    (
        "tracepoints",
        "perf list 'syscalls:sys_enter_get*' | grep '^ *syscalls:'",
    ),
];

const MODEL_PROBES: [(&str, &str); 2] = [
    ("json_list", "perf list --json hw"),
    (
        "kinds",
        "perf list hardware 'power/energy-*' | grep 'event]$'",
    ),
];

fn compare(command: &str) {
    let run = |perf: &str| {
        let output = script(&format!(
            "ln -s $K perf; export PERF_CONFIG=/dev/null
            cat >probe <<'END'
perf() {{ {perf} \"$@\"; }}; {command}
END
            $W unshare mount mount tmpfs /sys/kernel/tracing mount tracefs /sys/kernel/tracing command sh probe"
        ));
        assert!(
            output.status == 0 && !output.stdout.is_empty(),
            "{output:?}"
        );
        output.stdout
    };
    assert_eq!(run("./perf"), run("$KTALLY_PERF"));
}
