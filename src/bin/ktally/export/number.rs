//! Numbers and padding, appended to a buffer without allocating.

use std::fmt::Write;
use std::time::Duration;

use unicode_width::UnicodeWidthStr;

use crate::sys::locale::Numeric;

pub(super) fn integer(out: &mut String, value: impl itoa::Integer) {
    out.push_str(itoa::Buffer::new().format(value));
}

/// What `%.*f` prints. The standard formatter would be half of the cost of a line, so it gets only
/// the values for which rounding a product is not certain to be right.
pub(crate) fn fixed(out: &mut String, value: f64, decimals: usize) {
    if decimals <= 9 {
        let one = 10u64.pow(decimals as u32);
        let scaled = value * one as f64;
        let whole = scaled as u64;
        let past_half = scaled - whole as f64 - 0.5;
        if (0.0..1e15).contains(&scaled) && past_half.abs() > scaled * f64::EPSILON {
            let rounded = whole + u64::from(past_half > 0.0);
            return with_fraction(out, rounded / one, rounded % one, decimals);
        }
    }
    let _ = write!(out, "{value:.decimals$}");
}

/// A count in its unit. Plain counts stay exact beyond the 53 bits of a float.
pub(super) fn count(out: &mut String, value: u64, scale: f64, decimals: usize) {
    if scale == 1.0 {
        with_fraction(out, value, 0, decimals);
    } else {
        fixed(out, value as f64 * scale, decimals);
    }
}

pub(super) fn seconds(out: &mut String, time: Duration) {
    with_fraction(out, time.as_secs(), time.subsec_nanos().into(), 9);
}

fn with_fraction(out: &mut String, whole: u64, fraction: u64, decimals: usize) {
    integer(out, whole);
    if decimals > 0 {
        let mut buffer = itoa::Buffer::new();
        let digits = buffer.format(fraction);
        out.push('.');
        out.push_str(&"000000000"[..decimals - digits.len()]);
        out.push_str(digits);
    }
}

/// Rewrites the number that begins at `start` with the locale's decimal point.
pub(super) fn localise(out: &mut String, start: usize, numeric: &Numeric) {
    if numeric.decimal_point != "."
        && let Some(point) = out[start..].find('.')
    {
        out.replace_range(start + point..=start + point, &numeric.decimal_point);
    }
}

/// Groups the digits that begin at `start` as the locale does.
pub(super) fn group(out: &mut String, start: usize, numeric: &Numeric) {
    let Some(last) = numeric.grouping.last() else {
        return;
    };
    let mut digits = out[start..].bytes().take_while(u8::is_ascii_digit).count();
    for &size in numeric.grouping.iter().chain(std::iter::repeat(last)) {
        if size == 0 || digits <= size.into() {
            break;
        }
        digits -= usize::from(size);
        out.insert_str(start + digits, &numeric.thousands_separator);
    }
}

/// How many columns of a terminal `text` takes.
pub(super) fn width(text: &str) -> usize {
    if text.is_ascii() {
        text.len()
    } else {
        text.width()
    }
}

const BLANKS: &str = "                                                                ";

pub(super) fn blanks(out: &mut String, count: usize) {
    insert_blanks(out, out.len(), count);
}

fn insert_blanks(out: &mut String, at: usize, mut count: usize) {
    while count > 0 {
        let some = count.min(BLANKS.len());
        out.insert_str(at, &BLANKS[..some]);
        count -= some;
    }
}

/// Appends `text`, and blanks up to `columns`.
pub(super) fn left(out: &mut String, text: &str, columns: usize) {
    out.push_str(text);
    blanks(out, columns.saturating_sub(width(text)));
}

/// Aligns what `write` appends to the right of `columns`.
pub(super) fn right(out: &mut String, columns: usize, write: impl FnOnce(&mut String)) {
    let start = out.len();
    write(out);
    insert_blanks(out, start, columns.saturating_sub(width(&out[start..])));
}

pub(super) fn decimal(out: &mut String, value: f64, decimals: usize, numeric: &Numeric) {
    let start = out.len();
    fixed(out, value, decimals);
    localise(out, start, numeric);
}

pub(super) fn noise(out: &mut String, percent: f64, numeric: &Numeric) {
    if percent > 0.0 {
        out.push_str("  ( +-");
        right(out, 6, |out| decimal(out, percent, 2, numeric));
        out.push_str("% )");
    }
}
