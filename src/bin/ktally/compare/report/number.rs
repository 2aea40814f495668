//! Amounts and changes, for people.

use crate::compare::analysis::{Check, QuantityResult};
use crate::compare::args::TimeUnit;
use crate::compare::units::Unit;

/// The unit and the decimals for amounts of about one size.
pub(super) struct Scale<'a> {
    divisor: f64,
    unit: &'a str,
    decimals: usize,
}

impl<'a> Scale<'a> {
    pub fn new(unit: &'a Unit, typical: f64, time_unit: Option<TimeUnit>) -> Self {
        let (divisor, unit) = match (unit, time_unit) {
            (Unit::Seconds, Some(TimeUnit::Microsecond)) => (1e-6, "µs"),
            (Unit::Seconds, Some(TimeUnit::Second)) => (1.0, "s"),
            (Unit::Seconds, None) if typical >= 1.0 => (1.0, "s"),
            (Unit::Seconds, _) => (1e-3, "ms"),
            (Unit::Bytes, _) => (1024.0 * 1024.0, "MiB"),
            (Unit::Other(unit), _) => (1.0, unit.as_str()),
        };
        let decimals = match (typical / divisor).abs() {
            1000.0.. => 0,
            100.0.. | 0.0 if unit.is_empty() => 1,
            100.0.. => 1,
            10.0.. => 2,
            _ if unit == "MiB" => 2,
            size @ 1e-9..0.1 => 2 - size.log10().floor() as i32,
            _ => 3,
        };
        Self {
            divisor,
            unit,
            decimals: decimals as usize,
        }
    }

    pub fn number(&self, value: f64) -> String {
        format!("{:.*}", self.decimals, value / self.divisor)
    }

    pub fn with_unit(&self, value: f64) -> String {
        (format!("{} {}", self.number(value), self.unit).trim_end()).to_owned()
    }
}

pub(super) fn percent(share: f64) -> String {
    let percent = 100.0 * share;
    let decimals = match percent.abs() {
        0.0 | 10.0.. => 1,
        0.1.. => 2,
        _ => 3,
    };
    format!("{percent:+.decimals$}%")
}

pub(super) fn range(interval: Option<[f64; 2]>, word: impl Fn(f64) -> String) -> String {
    (interval.map(|[low, high]| format!("{} … {}", word(low), word(high)))).unwrap_or_default()
}

/// What was measured, its interval and the limit, in the limit's terms.
pub(super) fn of_check(row: &QuantityResult, check: &Check, unit: Option<TimeUnit>) -> [String; 3] {
    let scale = Scale::new(&row.quantity.unit, check.estimate.unwrap_or(0.0), unit);
    let is_relative = check.limit.kind.is_relative();
    let word = |value| match is_relative {
        true => percent(value),
        false => scale.with_unit(value),
    };
    let is_upper_bound = row.summary.as_ref().is_ok_and(|s| s.is_upper_bound);
    let measured = match (check.estimate, &row.change, &row.summary) {
        (Some(estimate), ..) if is_upper_bound => format!("≤ {}", word(estimate)),
        (Some(estimate), ..) => word(estimate),
        (None, Some(_), Ok(summary)) if summary.mean > 0.0 => "up from zero".into(),
        (None, Some(_), Ok(summary)) if summary.mean < 0.0 => "down from zero".into(),
        (None, Some(_), _) => "still zero".into(),
        (None, None, _) => "unknown".into(),
    };
    [
        measured,
        range(check.interval, word),
        word(check.limit.value),
    ]
}
