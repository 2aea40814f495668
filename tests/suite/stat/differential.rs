//! The same command lines under perf 6.12 and ktally: the same layout, counts and status.

use std::process::Command;

use crate::support::process::{Output, ktally, words, workload};
use crate::support::retry::assert_roughly;
use crate::support::{GETPPID, Need, Process, Scratch, Suite};

pub fn register(suite: &mut Suite) {
    for (name, lines, needs) in LISTS {
        let needs = [needs, &[Need::Perf, Need::Root, Need::CgroupEvents]].concat();
        let lines = lines.lines();
        for line in lines.filter(|line| !line.is_empty() && !line.starts_with('#')) {
            suite.named(&format!("{name}::{line}"), &needs, move || compare(line));
        }
    }
    suite.test(&[], every_difference_is_documented);
}

/// The start of the tests' names, their command lines, and what else they need.
const LISTS: [(&str, &str, &[Need]); 3] = [
    ("stat::differential", include_str!("differential.txt"), &[]),
    (
        "stat::differential_model",
        include_str!("differential-model.txt"),
        &[Need::UniformModel, Need::Alone],
    ),
    (
        "stat::differential_hybrid",
        include_str!("differential-hybrid.txt"),
        &[Need::HybridModel, Need::Alone],
    ),
];

const LOOP: &str = "instructions 20000000";
/// The one count that is known in advance, and so is not masked.
const CALLS: &str = "7001";

/// A way in which ktally departs from perf.
struct Difference {
    /// How a line of `differential.txt` asks for it; empty if it applies to all.
    mark: &'static str,
    /// Words of its row in the documentation.
    documented_as: &'static str,
    /// Makes perf's output ktally's.
    correct: fn(&mut Output),
}

fn replace(output: &mut Output, from: &str, to: &str) {
    output.stderr = output.stderr.replace(from, to);
}

const DIFFERENCES: &[Difference] = &[
    Difference {
        mark: "",
        documented_as: "`\"(null)\"`",
        correct: |perf| replace(perf, "\"(null)\"", "\"\""),
    },
    Difference {
        mark: "",
        documented_as: "`cs [software]`",
        correct: |perf| {
            replace(perf, " [software] ", "            ");
            replace(perf, " [software]", "");
        },
    },
    Difference {
        mark: "signal",
        documented_as: "128 + n",
        correct: |perf| perf.status += 143,
    },
    Difference {
        mark: "status",
        documented_as: "under `-I` and `--timeout`",
        correct: |perf| perf.status += 3,
    },
    Difference {
        mark: "quoted",
        documented_as: "holds the separator",
        correct: |perf| {
            replace(
                perf,
                "software/config=2,config1=0/",
                "\"software/config=2,config1=0/\"",
            )
        },
    },
];

fn every_difference_is_documented() {
    let table = include_str!("../../../docs/differences.md");
    for difference in DIFFERENCES {
        assert!(
            table.contains(difference.documented_as),
            "{}",
            difference.documented_as
        );
    }
}

fn compare(line: &str) {
    let (arguments, mark) = line.split_once(" # ").unwrap_or((line, ""));
    let (top, sleeper) = (Scratch::new(), Process::worker(""));
    let (a, b) = (top.child("a"), top.child("b"));
    sleeper.wait_until_asleep();
    let steps = |steps: &str| shlex::try_join(workload(steps).iter().map(String::as_str)).unwrap();
    // The sleep keeps perf's elapsed time, which starts late, from being next to nothing.
    let work = format!("calls {CALLS} sleep 50");
    let arguments = arguments
        .replace(
            "WORK_IN_A",
            &steps(&format!("join {b} spin 1 join {a} {work}")),
        )
        .replace("WORK", &steps(&work))
        .replace("LOOP_IN_A", &steps(&format!("join {a} {LOOP}")))
        .replace("LOOP", &steps(LOOP))
        .replace("CALLS", GETPPID)
        .replace("SLEEPER", &sleeper.pid().to_string())
        .replace("TOP", &top.name);
    // Which rows have counts would otherwise depend on where the command happens to run.
    let pin = if line.contains("LOOP") { "pin 0" } else { "" };
    let run = |program: &str| {
        let with_tracefs = workload(&format!(
            "{pin} unshare mount mount tmpfs /sys/kernel/tracing mount tracefs /sys/kernel/tracing command",
        ));
        let mut command = Command::new(&with_tracefs[0]);
        command
            .args(&with_tracefs[1..])
            .args([program, "stat"])
            .args(words(&arguments));
        Process::spawn(command.env("LC_ALL", "C").env("PERF_CONFIG", "/dev/null")).finish()
    };
    let (mut perf, ours) = (
        run(&std::env::var("KTALLY_PERF").unwrap()),
        run(&ktally("")[0]),
    );
    for difference in DIFFERENCES
        .iter()
        .filter(|difference| [mark, ""].contains(&difference.mark))
    {
        (difference.correct)(&mut perf);
    }
    assert_eq!(ours.status, perf.status, "{ours:?}\n{perf:?}");
    // Refusals are in our own words.
    if mark != "refused" {
        let [expected, found] = [&perf, &ours]
            .map(|output| layout(&format!("{}\u{c}{}", output.stdout, output.stderr)));
        assert!(
            expected == found,
            "perf:\n{}{}\nktally:\n{}{}\nas layouts:\n{expected}\n{found}",
            perf.stdout,
            perf.stderr,
            ours.stdout,
            ours.stderr
        );
    }
    if mark == "counts" {
        assert_counts_agree(&perf.stderr, &ours.stderr);
    }
}

fn assert_counts_agree(perf: &str, ours: &str) {
    let counts = |text: &str| -> Vec<f64> {
        let events = text.lines().filter(|line| !line.contains(" seconds "));
        let first_words = events.filter_map(|line| line.trim().split([' ', ',']).next());
        first_words.flat_map(str::parse).collect()
    };
    let (expected, found) = (counts(perf), counts(ours));
    let agrees = |(expected, found): (&f64, &f64)| (found / expected - 1.0).abs() < 0.05;
    assert_roughly!(
        !expected.is_empty() && expected.iter().zip(&found).all(agrees),
        "perf:\n{perf}\nktally:\n{ours}"
    );
}

/// The text with every measurement masked, and with all else, blanks included, as it is.
fn layout(text: &str) -> String {
    let number = regex_lite::Regex::new(r#"(^|[ ,;"(\t\x0c])( *)(\d+)(\.\d+)?"#).unwrap();
    let prefix = regex_lite::Regex::new(r"[KMG]/sec( ?)").unwrap();
    let spread =
        regex_lite::Regex::new(r"^ *[\d.]+ (\+- [\d.]+|\([-+][\d.]+\) #+)|^ +#( Table| Final)")
            .unwrap();
    let mask = |line: &str| {
        if line.starts_with("# started on ") {
            return "# started on $\n".to_owned();
        }
        // The number of decimals, and so the indent, depends on the spread of the runs.
        let line = spread.replace(line, "SPREAD$2");
        let line = prefix.replace(&line, "/sec$1$1");
        let is_aligned = line.contains("  ");
        let masked = number.replace_all(&line, |found: &regex_lite::Captures<'_>| {
            let whole = &found[3];
            let kept = if whole == CALLS { whole } else { "0" };
            let width = if is_aligned { whole.len() } else { 0 };
            let fraction = found.get(4).map_or(String::new(), |digits| {
                format!(".{}", "0".repeat(digits.len() - 1))
            });
            format!("{}{}{kept:>width$}{fraction}", &found[1], &found[2])
        });
        masked.into_owned() + "$\n"
    };
    text.lines().map(mask).collect()
}
