//! Decides whether a guest's run passed. Anything short of a clean, complete run fails.

use std::fmt;

use crate::console::{Console, Tests};

/// vmtest's exit status when the guest failed rather than the command; as `timeout` and `env` do.
pub const GUEST_FAILED: u8 = 125;
const TIMED_OUT: u8 = 124;

const KERNEL_FAULTS: [&str; 6] = [
    "WARNING:",
    "BUG:",
    "kernel BUG",
    "Oops",
    "general protection fault",
    "Internal error:",
];

/// What a run must show besides a zero status.
#[derive(Clone, Copy, Debug)]
pub struct Rules {
    pub needs_tests: bool,
    /// The suite itself fails a skip whose need is not on the list; this covers an empty list.
    pub forbids_skips: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Failure {
    TimedOut,
    NoStatus,
    KernelFault(String),
    Status(u8),
    NoTests,
    FailedTests(u32),
    SkippedTests(u32),
}

/// The totals of a run that passed, if it ran tests.
pub type Verdict = Result<Option<Tests>, Failure>;

pub fn judge(console: &Console, timed_out: bool, rules: Rules) -> Verdict {
    let is_fault = |line: &String| KERNEL_FAULTS.iter().any(|fault| line.contains(fault));
    if let Some(first) = console.kernel_log.iter().position(is_fault) {
        return Err(Failure::KernelFault(console.kernel_log[first..].join("\n")));
    }
    match (console.status, console.tests) {
        (None, _) if timed_out => Err(Failure::TimedOut),
        (None, _) => Err(Failure::NoStatus),
        (Some(status @ 1..), _) => Err(Failure::Status(status)),
        (
            _,
            Some(Tests {
                failed: count @ 1..,
                ..
            }),
        ) => Err(Failure::FailedTests(count)),
        (_, tests) if rules.needs_tests && (tests.is_none() || console.had_empty_run) => {
            Err(Failure::NoTests)
        }
        (
            _,
            Some(Tests {
                skipped: count @ 1..,
                ..
            }),
        ) if rules.forbids_skips => Err(Failure::SkippedTests(count)),
        (_, tests) => Ok(tests),
    }
}

impl Failure {
    pub fn exit_status(&self) -> u8 {
        match self {
            Self::Status(status) => *status,
            Self::TimedOut => TIMED_OUT,
            _ => GUEST_FAILED,
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TimedOut => write!(f, "the guest did not finish in time (see --timeout)"),
            Self::NoStatus => write!(
                f,
                "the guest stopped without reporting the command's status"
            ),
            Self::KernelFault(log) => write!(f, "the kernel reported a fault:\n{log}"),
            Self::Status(status) => write!(f, "the command exited with status {status}"),
            Self::NoTests => write!(f, "a run of the suite passed no test"),
            Self::FailedTests(count) => write!(f, "{count} of the tests failed"),
            Self::SkippedTests(count) => {
                write!(f, "{count} of the tests were skipped, and none may be")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const COMMAND: Rules = Rules {
        needs_tests: false,
        forbids_skips: false,
    };
    const SUITE: Rules = Rules {
        needs_tests: true,
        forbids_skips: false,
    };
    const STRICT: Rules = Rules {
        needs_tests: true,
        forbids_skips: true,
    };
    const OK: &str = "@@vmtest-status 0";

    fn verdict(lines: &[&str], timed_out: bool, rules: Rules) -> Verdict {
        let mut console = Console::default();
        for line in lines {
            console.read(line.as_bytes());
        }
        judge(&console, timed_out, rules)
    }

    #[test]
    fn a_clean_run_passes() {
        assert_eq!(verdict(&["hello", OK], false, COMMAND), Ok(None));
        let tests = Tests {
            passed: 4,
            failed: 0,
            skipped: 1,
        };
        assert_eq!(
            verdict(&["suite: 4 passed, 0 failed, 1 skipped", OK], false, SUITE),
            Ok(Some(tests))
        );
    }

    #[test]
    fn the_commands_status_is_ours() {
        assert_eq!(
            verdict(&["@@vmtest-status 42"], false, COMMAND)
                .unwrap_err()
                .exit_status(),
            42
        );
    }

    #[test]
    fn passing_tests_do_not_excuse_a_crash_or_a_hang() {
        let lines = ["suite: 4 passed, 0 failed, 0 skipped"];
        assert_eq!(verdict(&lines, false, SUITE), Err(Failure::NoStatus));
        assert_eq!(verdict(&lines, true, SUITE), Err(Failure::TimedOut));
        assert_eq!(
            verdict(&["@@vmtest-status x"], false, COMMAND),
            Err(Failure::NoStatus)
        );
    }

    #[test]
    fn a_zero_status_does_not_excuse_the_tests() {
        for (summary, failure) in [
            ("no summary", Failure::NoTests),
            ("suite: 0 passed, 0 failed, 9 skipped", Failure::NoTests),
            (
                "suite: 4 passed, 2 failed, 0 skipped",
                Failure::FailedTests(2),
            ),
            (
                "suite: 4 passed, 0 failed, 3 skipped",
                Failure::SkippedTests(3),
            ),
        ] {
            assert_eq!(verdict(&[summary, OK], false, STRICT), Err(failure));
        }
    }

    #[test]
    fn one_empty_run_among_several_fails() {
        let lines = [
            "suite: 0 passed, 0 failed, 0 skipped",
            "suite: 4 passed, 0 failed, 0 skipped",
            OK,
        ];
        assert_eq!(verdict(&lines, false, SUITE), Err(Failure::NoTests));
    }

    #[test]
    fn kernel_faults_fail_a_run_that_succeeded() {
        for fault in [
            "[ 2.1] WARNING: CPU: 0 PID: 1 at kernel/events/core.c:1",
            "[ 2.1] BUG: scheduling while atomic",
            "[ 2.1] kernel BUG at mm/slub.c:1!",
            "[ 2.1] Oops: 0002 [#1] SMP",
        ] {
            let lines = [&format!("@@vmtest-kernel {fault}"), OK];
            assert_eq!(
                verdict(&lines, false, COMMAND),
                Err(Failure::KernelFault(fault.into()))
            );
        }
    }

    #[test]
    fn only_the_kernel_can_report_a_kernel_fault() {
        let lines = [
            "WARNING: from the command",
            "@@vmtest-kernel [ 2.1] hrtimer: interrupt took 9 ns",
            OK,
        ];
        assert_eq!(verdict(&lines, false, COMMAND), Ok(None));
    }
}
