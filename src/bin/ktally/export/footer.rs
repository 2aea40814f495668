//! The times and the hint below the totals of the text format.

use std::time::Duration;

use super::number::{blanks, decimal, noise, right};
use super::repeats::{Spread, percent};
use crate::sys::locale::Numeric;

const SECONDS_WIDTH: usize = 17;
/// A run far shorter than the mean would otherwise get thousands of marks.
const LONGEST_BAR: usize = 60;

#[derive(Clone, Debug, Default)]
pub(crate) struct Footer {
    /// One for each run.
    pub elapsed: Vec<Duration>,
    /// The user and system time of a command that ran once.
    pub command_times: Option<(Duration, Duration)>,
    /// List each run.
    pub table: bool,
    /// There are no lines between the heading and the footer.
    pub follows_heading: bool,
    /// The NMI watchdog holds a counter that some event needed.
    pub watchdog_hint: bool,
}

impl Footer {
    pub(super) fn write(&self, out: &mut String, numeric: &Numeric) {
        if !self.follows_heading {
            out.push('\n');
        }
        match self.elapsed[..] {
            [elapsed] => self.one_run(out, elapsed, numeric),
            _ => self.many_runs(out, numeric),
        }
        out.push_str("\n\n");
        if self.watchdog_hint {
            out.push_str(concat!(
                "Some events weren't counted. Try disabling the NMI watchdog:\n",
                "\techo 0 > /proc/sys/kernel/nmi_watchdog\n",
                "\tktally stat ...\n",
                "\techo 1 > /proc/sys/kernel/nmi_watchdog\n",
            ));
        }
    }

    fn one_run(&self, out: &mut String, elapsed: Duration, numeric: &Numeric) {
        let line = |out: &mut String, time: Duration, label| {
            seconds(out, time.as_secs_f64(), 9, numeric);
            out.push_str(label);
        };
        line(out, elapsed, " seconds time elapsed");
        if let Some((user, system)) = self.command_times {
            out.push_str("\n\n");
            line(out, user, " seconds user\n");
            line(out, system, " seconds sys\n");
        }
    }

    fn many_runs(&self, out: &mut String, numeric: &Numeric) {
        let mut spread = Spread::default();
        for time in &self.elapsed {
            spread.add(time.as_secs_f64());
        }
        // Shows two more digits than the first uncertain one, but no more than nanoseconds need.
        let decimals = (-spread.error().log10()).ceil().clamp(0.0, 7.0) as usize + 2;
        if self.table {
            self.list_runs(out, spread.mean, decimals, numeric);
        }
        seconds(out, spread.mean, decimals, numeric);
        out.push_str(" +- ");
        decimal(out, spread.error(), decimals, numeric);
        out.push_str(" seconds time elapsed");
        noise(out, percent(spread.error(), spread.mean), numeric);
    }

    fn list_runs(&self, out: &mut String, mean: f64, decimals: usize, numeric: &Numeric) {
        let indent = (1 + SECONDS_WIDTH).saturating_sub(format!("{mean:.decimals$}").len());
        blanks(out, indent);
        out.push_str("# Table of individual measurements:\n");
        for time in self.elapsed.iter().map(Duration::as_secs_f64) {
            let distance = (time - mean).abs();
            seconds(out, time, decimals, numeric);
            out.push_str(if time < mean { " (-" } else { " (+" });
            decimal(out, distance, decimals, numeric);
            out.push_str(") ");
            let marks = 1 + (100.0 * distance / time) as usize / 5;
            out.push_str(&"#".repeat(marks.min(LONGEST_BAR)));
            out.push('\n');
        }
        out.push('\n');
        blanks(out, indent);
        out.push_str("# Final result:\n");
    }
}

fn seconds(out: &mut String, time: f64, decimals: usize, numeric: &Numeric) {
    out.push(' ');
    right(out, SECONDS_WIDTH, |out| {
        decimal(out, time, decimals, numeric)
    });
}
