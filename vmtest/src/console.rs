//! Reads the guest's console: the command's output, and what `init.sh` reports after it.

/// Starts a report of `init.sh`. It may follow output that did not end its line.
pub const MARK: &str = "@@vmtest-";

/// The totals of one or more test runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tests {
    pub passed: u32,
    pub failed: u32,
    pub skipped: u32,
}

/// What the console has shown so far.
#[derive(Debug, Default)]
pub struct Console {
    pub status: Option<u8>,
    pub tests: Option<Tests>,
    /// Some run passed no test, as when its filter names tests that were since renamed.
    pub had_empty_run: bool,
    /// The kernel's warnings and errors since the command started.
    pub kernel_log: Vec<String>,
}

impl Console {
    /// Takes one line, and returns the part of it that is for the user.
    pub fn read<'a>(&mut self, line: &'a [u8]) -> &'a [u8] {
        let start = line
            .windows(MARK.len())
            .position(|window| window == MARK.as_bytes());
        let (output, report) = line.split_at(start.unwrap_or(line.len()));
        let report = String::from_utf8_lossy(report);
        match report.trim_start_matches(MARK).trim_end().split_once(' ') {
            Some(("status", status)) => self.status = status.parse().ok(),
            Some(("kernel", message)) => self.kernel_log.push(message.to_owned()),
            _ => {}
        }
        if let Some(run) = summary(&String::from_utf8_lossy(output)) {
            self.had_empty_run |= run.passed == 0;
            let total = self.tests.get_or_insert_default();
            total.passed += run.passed;
            total.failed += run.failed;
            total.skipped += run.skipped;
        }
        output
    }
}

/// Parses `suite: 3 passed, 0 failed, 1 skipped`.
fn summary(line: &str) -> Option<Tests> {
    let (passed, rest) = line
        .trim_end()
        .strip_prefix("suite: ")?
        .split_once(" passed, ")?;
    let (failed, rest) = rest.split_once(" failed, ")?;
    let skipped = rest.strip_suffix(" skipped")?;
    Some(Tests {
        passed: passed.parse().ok()?,
        failed: failed.parse().ok()?,
        skipped: skipped.parse().ok()?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn output_passes_unchanged() {
        let mut console = Console::default();
        assert_eq!(console.read(b"status 0 \xff\r\n"), b"status 0 \xff\r\n");
        assert_eq!(console.status, None);
    }

    #[test]
    fn a_report_may_follow_an_unfinished_line() {
        let mut console = Console::default();
        assert_eq!(
            console.read(b"no newline@@vmtest-status 7\n"),
            b"no newline"
        );
        assert_eq!(console.status, Some(7));
    }

    #[test]
    fn summaries_add_up() {
        let mut console = Console::default();
        console.read(b"suite: 3 passed, 1 failed, 2 skipped\n");
        console.read(b"suite: 10 passed, 0 failed, 5 skipped\r\n");
        console.read(b"suite: many passed, 0 failed, 0 skipped\n");
        assert_eq!(
            console.tests,
            Some(Tests {
                passed: 13,
                failed: 1,
                skipped: 7
            })
        );
    }
}
