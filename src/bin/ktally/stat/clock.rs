//! The deadlines of one run. It reads no clock: the caller passes the time in.

use std::time::{Duration, Instant};

use super::schedule::{Schedule, Start};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Alarm {
    DelayOver,
    Interval,
    Timeout,
}

#[derive(Debug)]
pub(super) struct Clock {
    schedule: Schedule,
    /// Intervals and the timeout count from here, the end of any delay.
    origin: Instant,
    next: Option<(Instant, Alarm)>,
}

impl Clock {
    pub fn start(schedule: Schedule, now: Instant) -> Self {
        let mut clock = Self {
            schedule,
            origin: now,
            next: None,
        };
        match schedule.start {
            Start::After(delay) => clock.next = Some((now + delay, Alarm::DelayOver)),
            Start::AtOnce | Start::OnCommand => clock.restart(now),
        }
        clock
    }

    /// Counts from `now`, and forgets the delay.
    pub fn restart(&mut self, now: Instant) {
        self.origin = now;
        let interval = self
            .schedule
            .interval
            .map(|length| (now + length, Alarm::Interval));
        self.next = interval.or(self
            .schedule
            .timeout
            .map(|length| (now + length, Alarm::Timeout)));
    }

    pub fn is_delaying(&self) -> bool {
        matches!(self.next, Some((_, Alarm::DelayOver)))
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.next.map(|(deadline, _)| deadline)
    }

    pub fn time(&self, now: Instant) -> Duration {
        now - self.origin
    }

    /// Takes the alarm that is due. Intervals end at fixed times, and those that were missed are merged
    /// into one.
    pub fn take_alarm(&mut self, now: Instant) -> Option<Alarm> {
        let (_, alarm) = self.next.take_if(|(deadline, _)| *deadline <= now)?;
        if let (Alarm::Interval, Some(length)) = (alarm, self.schedule.interval) {
            let late = self.time(now).as_nanos() % length.as_nanos();
            self.next = Some((now + length - Duration::from_nanos(late as u64), alarm));
        }
        Some(alarm)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn intervals_start_after_the_delay_and_never_drift() {
        let ms = Duration::from_millis;
        let schedule = Schedule {
            start: Start::After(ms(50)),
            interval: Some(ms(100)),
            interval_count: None,
            timeout: None,
            runs: Some(1),
        };
        let zero = Instant::now();
        let mut clock = Clock::start(schedule, zero);
        assert_eq!(clock.take_alarm(zero + ms(49)), None);
        assert_eq!(clock.take_alarm(zero + ms(50)), Some(Alarm::DelayOver));
        clock.restart(zero + ms(50));
        for (woken, next) in [(157, 250), (250, 350), (781, 850)] {
            assert_eq!(clock.take_alarm(zero + ms(woken)), Some(Alarm::Interval));
            assert_eq!(clock.take_alarm(zero + ms(woken)), None);
            assert_eq!(clock.deadline(), Some(zero + ms(next)));
        }
    }
}
