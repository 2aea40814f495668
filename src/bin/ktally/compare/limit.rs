//! The limits that a quantity can have.

use std::cmp::Ordering;

use super::units::Unit;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    MaxRegression,
    MaxDrop,
    MaxValue,
    MinValue,
}

impl Kind {
    /// Its flag, without the dashes.
    pub fn name(self) -> &'static str {
        match self {
            Self::MaxRegression => "max-regression",
            Self::MaxDrop => "max-drop",
            Self::MaxValue => "max-value",
            Self::MinValue => "min-value",
        }
    }

    /// True if it limits the change from a baseline.
    pub fn is_relative(self) -> bool {
        matches!(self, Self::MaxRegression | Self::MaxDrop)
    }

    /// On which side of the limit a result passes.
    pub fn good_side(self) -> Ordering {
        match self {
            Self::MaxRegression | Self::MaxValue => Ordering::Less,
            Self::MaxDrop | Self::MinValue => Ordering::Greater,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Limit {
    pub kind: Kind,
    /// A change as a share of the baseline, which is negative for a drop; or an amount.
    pub value: f64,
}

impl Limit {
    pub fn parse(kind: Kind, text: &str, unit: &Unit) -> Result<Self, &'static str> {
        let value = match kind {
            Kind::MaxRegression => share(text)?,
            Kind::MaxDrop => 0.0 - share(text)?,
            Kind::MaxValue | Kind::MinValue => unit.amount(text)?,
        };
        Ok(Self { kind, value })
    }

    /// The change that it allows. An amount takes the place of the baseline, and allows none.
    pub fn share(self) -> f64 {
        match self.kind.is_relative() {
            true => self.value,
            false => 0.0,
        }
    }

    /// Adds it to a quantity's limits. Of two of one kind, the stricter stays.
    pub fn add_to(self, limits: &mut Vec<Self>) {
        match limits.iter_mut().find(|other| other.kind == self.kind) {
            Some(other) if self.value.total_cmp(&other.value) == self.kind.good_side() => {
                *other = self;
            }
            Some(_) => {}
            None => limits.push(self),
        }
    }
}

/// The '%' is required, because 0.05 could mean 5 % or 0.05 %.
fn share(text: &str) -> Result<f64, &'static str> {
    let percent = text.trim().strip_suffix('%');
    let percent = percent.and_then(|number| number.trim().parse::<f64>().ok());
    let percent = percent.filter(|percent| percent.is_finite() && *percent >= 0.0);
    Ok(percent.ok_or("give a percentage of 0 or more, such as task-clock=5%")? / 100.0)
}

/// `NAME=VALUE`, whose value can be read only once the quantity's unit is known.
#[derive(Clone, Debug)]
pub(super) struct Typed {
    pub name: String,
    pub value: String,
}

impl std::str::FromStr for Typed {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // An event's name may itself contain '='.
        match text.rsplit_once('=') {
            Some((name, value)) if !name.trim().is_empty() => Ok(Self {
                name: name.trim().to_owned(),
                value: value.to_owned(),
            }),
            _ => Err("give a name, '=' and the limit"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<(String, f64), &'static str> {
        let Typed { name, value } = text.parse()?;
        let limit = Limit::parse(Kind::MaxRegression, &value, &Unit::Seconds)?;
        Ok((name, limit.value))
    }

    #[test]
    fn a_limit_is_a_name_and_a_percentage() {
        let expected = ("cpu/event=0xc0/".to_owned(), 0.025);
        assert_eq!(parse(" cpu/event=0xc0/ = +2.5 %"), Ok(expected));
        for text in ["cs", "cs=5", "=5%", "cs=-1%", "cs=nan%", "cs=inf%"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn the_stricter_of_two_limits_stays() {
        let mut limits = Vec::new();
        for value in [2.0, 1.0, 3.0] {
            for kind in [Kind::MaxValue, Kind::MinValue] {
                Limit { kind, value }.add_to(&mut limits);
            }
        }
        assert_eq!([limits[0].value, limits[1].value], [1.0, 3.0]);
    }
}
