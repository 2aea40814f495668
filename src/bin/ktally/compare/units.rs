//! The units of quantities, and amounts as people type them.

use std::time::Duration;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Unit {
    Seconds,
    Bytes,
    /// Empty for plain counts.
    Other(String),
}

impl Unit {
    /// As JSON has it.
    pub fn name(&self) -> &str {
        match self {
            Self::Seconds => "seconds",
            Self::Bytes => "bytes",
            Self::Other(unit) => unit,
        }
    }

    /// Reads an amount. A time or a size needs its unit, since tables show neither in the base unit.
    pub fn amount(&self, text: &str) -> Result<f64, &'static str> {
        let (number, suffix) = split_suffix(text);
        let (amount, advice) = match self {
            Self::Seconds => (
                duration(text).ok().map(|time| time.as_secs_f64()),
                "give a time with its unit, such as 200ms or 1.5s",
            ),
            Self::Bytes => (
                (text.trim().parse().ok()).map(|size: bytesize::ByteSize| size.0 as f64),
                "give a size with its unit, such as 64MiB or 1GB",
            ),
            Self::Other(unit) => {
                let factor = match suffix.to_ascii_lowercase().as_str() {
                    "" => 1.0,
                    _ if suffix.eq_ignore_ascii_case(unit) => 1.0,
                    "k" => 1e3,
                    "m" => 1e6,
                    "g" => 1e9,
                    _ => f64::NAN,
                };
                let number = number.strip_suffix(unit.as_str()).unwrap_or(number);
                let amount = number.trim().parse().ok().map(|n: f64| n * factor);
                return (amount.filter(|amount| amount.is_finite()))
                    .ok_or("give a number, such as 1500, 2.5M or 3e9");
            }
        };
        amount.filter(|_| !suffix.is_empty()).ok_or(advice)
    }
}

fn split_suffix(text: &str) -> (&str, &str) {
    let text = text.trim();
    let number = text.trim_end_matches(char::is_alphabetic);
    (number.trim(), &text[number.len()..])
}

pub(super) fn duration(text: &str) -> Result<Duration, &'static str> {
    const ADVICE: &str = "give a time such as 30s, 500ms or 2m";
    let (number, suffix) = split_suffix(text);
    let unit = match suffix.to_ascii_lowercase().as_str() {
        "us" | "µs" => 1e-6,
        "ms" => 1e-3,
        "" | "s" => 1.0,
        "m" | "min" => 60.0,
        "h" => 3600.0,
        _ => return Err(ADVICE),
    };
    let number: f64 = number.parse().map_err(|_| ADVICE)?;
    Duration::try_from_secs_f64(number * unit).map_err(|_| ADVICE)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_parse_as_people_type_them() {
        for (text, millis) in [
            ("2", 2000),
            (" 1.5 S", 1500),
            ("250ms", 250),
            ("2m", 120_000),
        ] {
            assert_eq!(duration(text), Ok(Duration::from_millis(millis)), "{text}");
        }
        for text in ["", "s", "-1", "1e99", "nan", "3 days"] {
            assert!(duration(text).is_err(), "{text}");
        }
    }

    #[test]
    fn an_amount_is_read_in_the_quantitys_unit() {
        let (count, share) = (Unit::Other(String::new()), Unit::Other("%".into()));
        for (unit, text, amount) in [
            (&Unit::Seconds, " 250 ms", Some(0.25)),
            (&Unit::Seconds, "250", None),
            (&Unit::Bytes, "2 mib", Some(2_097_152.0)),
            (&Unit::Bytes, "2MB", Some(2e6)),
            (&Unit::Bytes, "2", None),
            (&count, "2.5M", Some(2.5e6)),
            (&count, "3e9", Some(3e9)),
            (&count, "5%", None),
            (&count, "5ms", None),
            (&count, "inf", None),
            (&share, "5 %", Some(5.0)),
        ] {
            assert_eq!(unit.amount(text).ok(), amount, "{text}");
        }
    }
}
