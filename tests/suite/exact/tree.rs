//! Cgroups that exist from the start. Starting is slow in a guest, so the cases share one run.

use std::sync::LazyLock;

use crate::support::{Backend, Need, Process, Report, Scratch, Stat, Suite, undisturbed};

/// Each case has a cgroup of its own, written `@`.
struct Case {
    name: &'static str,
    /// The cgroups that are made and watched, with their right counts.
    rows: &'static [(&'static str, u64)],
    steps: &'static str,
}

const CASES: &[Case] = &[
    Case {
        name: "siblings_are_exact_and_their_parent_is_the_sum",
        rows: &[("@/a", 7001), ("@/b", 313), ("@", 7314)],
        steps: "fork { join @/a calls 7001 } fork { join @/b calls 313 } wait",
    },
    Case {
        name: "unwatched_tasks_on_the_same_cpu_count_for_nobody",
        rows: &[("@/a", 10_000), ("@/b", 3000)],
        steps: "pin 0 fork { join @/a repeat 10 { calls 1000 sleep 1 } } \
                fork { join @/b repeat 10 { calls 300 sleep 1 } } \
                join @ repeat 10 { calls 77 sleep 1 } wait",
    },
    Case {
        name: "a_new_child_counts_in_its_watched_parent",
        rows: &[("@/a", 10_000)],
        steps: "mkdir @/a/k join @/a/k calls 10000",
    },
    Case {
        name: "two_names_for_one_cgroup_both_get_its_count",
        rows: &[("@/a", 10_000), ("/@/a", 10_000)],
        steps: "join @/a calls 10000",
    },
    Case {
        name: "every_level_of_fourteen_is_counted",
        rows: &[
            ("@", 10_000),
            ("@/3/4/5/6/7/8/9", 10_000),
            ("@/3/4/5/6/7/8/9/10", 10_000),
            ("@/3/4/5/6/7/8/9/10/11/12/13/14", 10_000),
        ],
        steps: "join @/3/4/5/6/7/8/9/10/11/12/13/14 calls 10000",
    },
    Case {
        name: "a_task_that_moves_itself_after_a_sleep_is_cut_exactly",
        rows: &[("@/a", 10_000), ("@/b", 3000)],
        steps: "join @/a calls 10000 sleep 30 join @/b calls 3000",
    },
    Case {
        name: "a_task_that_moves_itself_twenty_times_is_cut_exactly",
        rows: &[("@/a", 1000), ("@/b", 1000)],
        steps: "repeat 10 { join @/a calls 100 join @/b calls 100 }",
    },
    Case {
        name: "an_idle_cgroup_has_a_row_without_counts",
        rows: &[("@/busy", 10), ("@/idle", 0)],
        steps: "join @/busy calls 10",
    },
];

pub fn register(suite: &mut Suite) {
    for (index, case) in CASES.iter().enumerate() {
        let name = format!("exact::tree::{}", case.name);
        suite.named_on_both(&name, &[Need::Cgroups], move |backend| {
            check(backend, index)
        });
    }
}

fn check(backend: Backend, index: usize) {
    static BPF: LazyLock<Report> =
        LazyLock::new(|| undisturbed("exact::tree", || run_all(Backend::Bpf)));
    static DESCRIPTORS: LazyLock<Report> = LazyLock::new(|| run_all(Backend::Descriptors));
    let report: &Report = match backend {
        Backend::Bpf => &BPF,
        Backend::Descriptors => &DESCRIPTORS,
    };
    let case = &CASES[index];
    let rows = report
        .rows
        .iter()
        .filter(|row| row.cgroup.split('/').nth(1) == Some(case.name));
    let counts: Vec<_> = rows.map(|row| row.number() as u64).collect();
    let expected: Vec<_> = case.rows.iter().map(|(_, count)| *count).collect();
    assert_eq!(counts, expected, "{report}");
    report.assert_quiet();
}

fn run_all(backend: Backend) -> Report {
    let top = Scratch::new();
    let mut names = Vec::new();
    for case in CASES {
        for (cgroup, _) in case.rows {
            top.child(&cgroup.trim_start_matches('/').replace('@', case.name));
            names.push(cgroup.replace('@', &top.at(case.name).name));
        }
    }
    let watch = format!("-a --for-each-cgroup {}", names.join(","));
    let stat = Stat::calls(backend).with(&watch).start();
    for case in CASES {
        Process::worker(&case.steps.replace('@', &top.at(case.name).to_string()));
    }
    stat.stop()
}
