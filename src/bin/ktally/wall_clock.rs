//! Times of day and lengths of time, as people write and read them.

use std::time::{Duration, SystemTime};

use anyhow::{Result, anyhow};
use jiff::civil::{Date, DateTime, Time};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp, ToSpan, ZonedDateTime};

/// A time as the user gave it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum When {
    Exactly(Timestamp),
    Local(DateTime),
    TimeOfDay(Time),
    /// A time on the day that is so many days before today.
    DaysAgo(u8, Time),
    Ago(Duration),
    AfterStart(Duration),
}

/// What a [`When`] may be relative to.
#[derive(Clone, Debug)]
pub(crate) struct Reference {
    pub zone: TimeZone,
    pub now: SystemTime,
    /// Of the recording.
    pub start: SystemTime,
    pub end: SystemTime,
}

impl When {
    pub fn parse(text: &str) -> Result<Self> {
        let text = text.trim().to_ascii_lowercase();
        // As systemd, git and date write a zone.
        let zoned = (text.replace(" utc", "z").replace(" +", "+")).replace(" -", "-");
        let ago = (text.strip_prefix("now").unwrap_or(&text).trim_start()).strip_prefix('-');
        let ago = (ago.or(text.strip_suffix(" ago"))).or((text == "now").then_some("0s"));
        let seconds = text.strip_prefix('@').and_then(|n| n.parse().ok());
        let forms = [
            time_of_day(&text).map(Self::TimeOfDay),
            zoned.parse().ok().map(Self::Exactly),
            seconds
                .and_then(|n| Timestamp::from_second(n).ok())
                .map(Self::Exactly),
            Self::day_and_time(&text),
            text.parse().ok().map(Self::Local),
            ago.and_then(|text| length(text).ok()).map(Self::Ago),
            (text.strip_prefix('+').and_then(|text| length(text).ok())).map(Self::AfterStart),
        ];
        forms.into_iter().flatten().next().ok_or_else(|| {
            anyhow!(
                "write a time such as 03:00, -15m, +90s, '2026-03-01 03:00' or 2026-03-01T03:00:00Z"
            )
        })
    }

    fn day_and_time(text: &str) -> Option<Self> {
        let is_day = text == "today" || text == "yesterday";
        let (day, time) = text.split_once(' ').or(is_day.then_some((text, "0:00")))?;
        let time = time_of_day(time)?;
        Some(match day {
            "today" => Self::DaysAgo(0, time),
            "yesterday" => Self::DaysAgo(1, time),
            _ => Self::Local(day.parse::<Date>().ok()?.to_datetime(time)),
        })
    }

    /// A time of day is its last occurrence before the end of the recording.
    pub fn as_start(self, reference: &Reference) -> Option<SystemTime> {
        let zone = reference.zone.clone();
        match self {
            Self::Exactly(time) => time.try_into().ok(),
            Self::Local(time) => zone.to_timestamp(time).ok()?.try_into().ok(),
            Self::TimeOfDay(time) => {
                around(reference.end, time, zone).rfind(|&at| at <= reference.end)
            }
            Self::DaysAgo(days, time) => {
                let today = zoned(reference.now, zone).date();
                let day = today.checked_sub(i32::from(days).days()).ok()?;
                Self::Local(day.to_datetime(time)).as_start(reference)
            }
            Self::Ago(length) => reference.now.checked_sub(length),
            Self::AfterStart(length) => reference.start.checked_add(length),
        }
    }

    /// After a `start`, a time of day is its next occurrence, and a `+` counts from there.
    pub fn as_end(self, start: Option<SystemTime>, reference: &Reference) -> Option<SystemTime> {
        let next = |after, time| around(after, time, reference.zone.clone()).find(|&at| at > after);
        match (self, start) {
            (Self::TimeOfDay(time), Some(start)) => next(start, time),
            (Self::TimeOfDay(time), None) => {
                self.as_start(reference).max(next(reference.start, time))
            }
            (Self::AfterStart(length), Some(start)) => start.checked_add(length),
            _ => self.as_start(reference),
        }
    }
}

/// Such as `3:00`, `03:00:30` or `3 a.m.`.
fn time_of_day(text: &str) -> Option<Time> {
    let text = text
        .replace(".m.", "m")
        .replace(" am", "am")
        .replace(" pm", "pm");
    let patterns = ["%H:%M", "%H:%M:%S%.f", "%I%p", "%I:%M%p", "%I:%M:%S%p"];
    (patterns.iter()).find_map(|pattern| Time::strptime(pattern, text.trim()).ok())
}

/// A time of day on the day of `moment`, and on the days before and after it, in order.
fn around(
    moment: SystemTime,
    time: Time,
    zone: TimeZone,
) -> impl DoubleEndedIterator<Item = SystemTime> {
    let date = zoned(moment, zone.clone()).date();
    [-1, 0, 1].into_iter().filter_map(move |days| {
        let day = date.checked_add(days.days()).ok()?;
        zone.to_timestamp(day.to_datetime(time))
            .ok()?
            .try_into()
            .ok()
    })
}

/// Such as `90s`, `1h30m` or `7 days`.
pub(crate) fn length(text: &str) -> Result<Duration> {
    let span = text.trim().to_ascii_lowercase().parse::<Span>();
    let length = span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    let length = length.ok().filter(|length| !length.is_negative());
    (length.map(SignedDuration::unsigned_abs))
        .ok_or_else(|| anyhow!("write a length of time such as 90s, 15m, 12h or 7d"))
}

fn zoned(time: SystemTime, zone: TimeZone) -> ZonedDateTime {
    (Timestamp::try_from(time).unwrap_or_default()).to_zoned_datetime(zone)
}

fn format(time: SystemTime, zone: TimeZone, pattern: &str) -> String {
    zoned(time, zone).strftime(pattern).to_string()
}

/// For people, in the user's time zone.
pub(crate) fn local(time: SystemTime) -> String {
    format(time, TimeZone::system(), "%F %T")
}

pub(crate) fn local_rfc_3339(time: SystemTime) -> String {
    format(time, TimeZone::system(), "%FT%T%:z")
}

/// For programs. All such texts have one length, so they sort as their times do.
pub(crate) fn utc_rfc_3339(time: SystemTime) -> String {
    format(time, TimeZone::UTC, "%FT%T%.3fZ")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// In Berlin, the clock went from 02:00 to 03:00 on 29 March 2026.
    fn range(from: &str, to: &str) -> String {
        let at = |text: &str| SystemTime::try_from(text.parse::<Timestamp>().unwrap()).unwrap();
        let reference = Reference {
            zone: TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap(),
            start: at("2026-03-28T12:00Z"),
            end: at("2026-03-29T08:00Z"),
            now: at("2026-03-29T09:00Z"),
        };
        let when = |text: &str| (!text.is_empty()).then(|| When::parse(text).unwrap());
        let from = when(from).and_then(|from| from.as_start(&reference));
        let to = when(to).and_then(|to| to.as_end(from, &reference));
        let ends = [from, to].into_iter().flatten();
        Vec::from_iter(ends.map(|time| format(time, TimeZone::UTC, "%d %T"))).join(" to ")
    }

    #[test]
    fn times_mean_what_people_mean() {
        for (from, to, expected) in [
            (" 3:00\r\n", "03:10:30", "29 01:00:00 to 29 01:10:30"),
            ("23:50", "00:10", "28 22:50:00 to 28 23:10:00"),
            ("", "10:05", "29 08:05:00"),
            ("", "14:00", "28 13:00:00"),
            ("-15M", "NOW", "29 08:45:00 to 29 09:00:00"),
            ("1h 30m ago", "+90s", "29 07:30:00 to 29 07:31:30"),
            ("+1d", "", "29 12:00:00"),
            ("3 a.m.", "3:10AM", "29 01:00:00 to 29 01:10:00"),
            ("11pm", "12am", "28 22:00:00 to 28 23:00:00"),
            ("Yesterday 14:00", "today", "28 13:00:00 to 28 23:00:00"),
            ("2026-03-29  4:00", "now-15m", "29 02:00:00 to 29 08:45:00"),
            (
                "@1774706400",
                "2026-03-28 15:00:00 UTC",
                "28 14:00:00 to 28 15:00:00",
            ),
            ("2026-03-28 14:00:00 -0100", "", "28 15:00:00"),
            (
                "2026-03-28 14:00",
                "2026-03-29",
                "28 13:00:00 to 28 23:00:00",
            ),
            (
                "2026-03-28t14:00:00z",
                "2026-03-28T14:00:00-05:00",
                "28 14:00:00 to 28 19:00:00",
            ),
        ] {
            assert_eq!(range(from, to), expected, "{from} {to}");
        }
        for text in [
            "",
            "15",
            "15m",
            "25:00",
            "-15",
            "--5m",
            "-1y",
            "03:00+05:00",
            "soon",
            "13pm",
            "26-03-01 03:00",
            "2026-03-01 03:00 CET",
        ] {
            assert!(When::parse(text).is_err(), "{text}");
        }
    }
}
