//! How each event is read on the switch path, and where its count lies in a row.

use std::ops::Range;

use perf_event_open_sys::bindings::{
    PERF_COUNT_SW_CONTEXT_SWITCHES, PERF_COUNT_SW_CPU_CLOCK, PERF_COUNT_SW_TASK_CLOCK,
    PERF_TYPE_SOFTWARE,
};

use crate::count::estimate::Growth;
use crate::count::open::{Unit, is_kernels_own};
use crate::event::{PerfEvent, Source, THROTTLED_TIME, Tool, WAIT_TIME};
use crate::model::error::{Error, ErrorKind, Result};
use crate::sys::bpf::types::{extra_word, limit, mode_word, timed_word, wait_word, word};

pub(super) const MAX_COUNTERS: usize = limit::MAX_COUNTERS.0 as usize;
const TIME: usize = word::WORD_TIME.0 as usize;
const SWITCHES: usize = word::WORD_SWITCHES.0 as usize;
pub(super) const TIMED_WORDS: usize = timed_word::TIMED_WORDS.0 as usize;
pub(super) const EXTRA_WORDS: usize = extra_word::EXTRA_WORDS.0 as usize;
const FIRST_COUNTER: usize = word::WORD_COUNTERS.0 as usize;

/// The ways to read a counter, cheapest first. Counters are numbered in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Access {
    /// The kernel keeps the count in memory.
    Memory,
    /// The count alone: it is never multiplexed.
    Untimed,
    /// Count and times, from a counter that other runs may use too.
    Shared,
    Timed,
}

/// A unit that must be opened on each CPU.
#[derive(Clone, Debug)]
pub(super) struct Opening {
    pub unit: Unit,
    /// The number of each member's counter; `None` if it is not read.
    pub counters: Vec<Option<usize>>,
}

/// Where an event's result is found.
#[derive(Clone, Debug)]
pub(super) struct Output {
    /// Its position in the plan.
    pub event: usize,
    pub words: Words,
    /// The unit that says on which CPUs it counts.
    pub unit: Unit,
}

/// The words of a row that hold an event's result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Words {
    None,
    /// The count of an event that always has a counter.
    Count(usize),
    /// A time that grows while the row does not run.
    Wait(usize),
    /// User time as 0, or system time as 1, which are worked out from all words of `mode_word`.
    Mode(usize),
    /// Where those of `timed_word` begin, and under a cap those of `extra_word`.
    Timed {
        first: usize,
        extra: Option<usize>,
    },
}

impl Words {
    /// `of` gives the growth of one word.
    pub fn growth(self, of: impl Fn(usize) -> u64) -> Growth {
        match self {
            Self::None => Growth::default(),
            Self::Mode(_) => Growth::new([0, of(TIME), of(TIME)]),
            Self::Count(count) => Growth::new([count, TIME, TIME].map(of)),
            Self::Wait(at) => {
                // A starved row has waited, though it has not run.
                let time = of(TIME).max(of(at).min(1));
                Growth::new([of(at), time, time])
            }
            Self::Timed { first, extra } => {
                let timed = |part: timed_word| of(first + part.0 as usize);
                let extra = |part: extra_word| extra.map_or(0, |at| of(at + part.0 as usize));
                let (enabled, unread) = (
                    timed(timed_word::TIMED_ENABLED),
                    extra(extra_word::EXTRA_UNREAD),
                );
                Growth {
                    raw: timed(timed_word::TIMED_COUNT),
                    enabled,
                    running: enabled.saturating_sub(timed(timed_word::TIMED_MISSED) + unread),
                    unread,
                    sample: [extra_word::EXTRA_COUNT, extra_word::EXTRA_RUNNING].map(extra),
                }
            }
        }
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Layout {
    pub openings: Vec<Opening>,
    pub outputs: Vec<Output>,
    /// How each counter is read.
    accesses: Vec<Access>,
    /// Whether the timed counters are read under a cap on overhead.
    capped: bool,
    /// Where the words of `mode_word` begin, in a run with user or system time.
    pub mode_words: Option<usize>,
    /// The words for waits, which end a row.
    pub wait_words: Range<usize>,
}

/// A count that the hooks keep without any counter being read.
#[derive(Clone, Copy)]
pub(super) enum Derived {
    Word(usize),
    Wait(wait_word),
}

pub(super) fn derived(perf: &PerfEvent, hooks_switches: bool) -> Option<Derived> {
    let encoding = &perf.encoding;
    if encoding.type_ != PERF_TYPE_SOFTWARE || perf.filter.is_some() {
        return None;
    }
    let is = |config: u32| encoding.config[0] == u64::from(config);
    Some(match encoding.config[0] {
        _ if is(PERF_COUNT_SW_CPU_CLOCK) || is(PERF_COUNT_SW_TASK_CLOCK) => Derived::Word(TIME),
        _ if !hooks_switches => return None,
        // Switches happen in the kernel, so `cs:u` is another event.
        _ if is(PERF_COUNT_SW_CONTEXT_SWITCHES) && !encoding.exclude.kernel => {
            Derived::Word(SWITCHES)
        }
        WAIT_TIME => Derived::Wait(wait_word::WAIT_TOTAL),
        THROTTLED_TIME => Derived::Wait(wait_word::WAIT_THROTTLED),
        _ => return None,
    })
}

/// 0 for `user_time` and 1 for `system_time`.
pub(super) fn mode_of(unit: &Unit) -> Option<usize> {
    let is = |tool| unit.members[0].event.source == Source::Tool(tool);
    [Tool::User, Tool::System].into_iter().position(is)
}

/// What decides a row's words besides the events.
#[derive(Clone, Copy, Default)]
pub(super) struct Extras {
    pub hooks_switches: bool,
    pub capped: bool,
    pub wait_words: usize,
}

impl Layout {
    /// Lays out units that the kernel takes. The `refused` ones get a place with nothing in it.
    pub fn new(units: Vec<Unit>, refused: Vec<Unit>, extras: Extras) -> Result<Self> {
        let (hooks_switches, capped) = (extras.hooks_switches, extras.capped);
        // Where nothing is multiplexed, a group means nothing.
        let units: Vec<Unit> = (units.into_iter())
            .flat_map(|unit| {
                if unit.can_multiplex() {
                    vec![unit]
                } else {
                    unit.singly().collect()
                }
            })
            .collect();
        let mut layout = Self {
            capped,
            ..Self::default()
        };
        let mut reads: Vec<(Access, usize, usize)> = Vec::new();
        let mut opening_of = Vec::new();
        for unit in &units {
            // The same event twice, as with `-G a,b`, needs one counter.
            let same = |other: &Opening| other.unit.perf_events().eq(unit.perf_events());
            let position = layout.openings.iter().position(same);
            opening_of.push(position.unwrap_or(layout.openings.len()));
            if position.is_none() {
                let shared = reads
                    .iter()
                    .filter(|(access, ..)| *access == Access::Shared)
                    .count();
                for (member, access) in accesses(unit, hooks_switches, shared).enumerate() {
                    reads.extend(access.map(|access| (access, layout.openings.len(), member)));
                }
                layout.openings.push(Opening {
                    unit: unit.clone(),
                    counters: vec![None; unit.members.len()],
                });
            }
            if reads.len() > MAX_COUNTERS {
                let message =
                    format!("BPF counts at most {MAX_COUNTERS} distinct events; count fewer");
                return Err(Error::of_bpf(ErrorKind::LimitExceeded, message));
            }
        }
        reads.sort_unstable();
        for (counter, (access, opening, member)) in reads.into_iter().enumerate() {
            layout.openings[opening].counters[member] = Some(counter);
            layout.accesses.push(access);
        }
        let mut waits = match capped {
            true => layout.extra_word_of(layout.counters()),
            false => layout.word_of(layout.counters()),
        };
        if units.iter().any(|unit| mode_of(unit).is_some()) {
            layout.mode_words = Some(waits);
            waits += mode_word::MODE_WORDS.0 as usize;
        }
        layout.wait_words = waits..waits + extras.wait_words;
        for (unit, opening) in units.into_iter().zip(opening_of) {
            layout.add_outputs(&unit, opening, hooks_switches);
        }
        layout
            .openings
            .retain(|opening| opening.counters.iter().any(Option::is_some));
        for unit in refused.iter().cloned().flat_map(Unit::singly) {
            let event = unit.members[0].index;
            layout.outputs.push(Output {
                event,
                words: Words::None,
                unit,
            });
        }
        Ok(layout)
    }

    fn add_outputs(&mut self, unit: &Unit, opening: usize, hooks_switches: bool) {
        if let Some(mode) = mode_of(unit) {
            let (event, words, unit) = (unit.members[0].index, Words::Mode(mode), unit.clone());
            return self.outputs.push(Output { event, words, unit });
        }
        let counters = self.openings[opening].counters.clone();
        for ((event, perf), counter) in unit.indices().zip(unit.perf_events()).zip(counters) {
            let words = match counter {
                None => match derived(perf, hooks_switches) {
                    Some(Derived::Word(at)) => Words::Count(at),
                    Some(Derived::Wait(part)) => {
                        Words::Wait(self.wait_words.start + part.0 as usize)
                    }
                    None => Words::None,
                },
                Some(counter) if unit.can_multiplex() => Words::Timed {
                    first: self.word_of(counter),
                    extra: self.capped.then(|| self.extra_word_of(counter)),
                },
                Some(counter) => Words::Count(self.word_of(counter)),
            };
            let unit = unit.clone();
            self.outputs.push(Output { event, words, unit });
        }
    }

    /// The number after the last counter that is read in this way or a cheaper one.
    pub fn end_of(&self, access: Access) -> usize {
        self.accesses.partition_point(|&other| other <= access)
    }

    pub fn counters(&self) -> usize {
        self.accesses.len()
    }

    /// The position of an opening's counter among the shared ones.
    pub fn shared_position(&self, opening: &Opening) -> Option<usize> {
        let counter = opening.counters[0].filter(|&c| self.accesses[c] == Access::Shared)?;
        Some(counter - self.end_of(Access::Untimed))
    }

    pub fn row_words(&self) -> usize {
        self.wait_words.end
    }

    fn word_of(&self, counter: usize) -> usize {
        let untimed = counter.min(self.end_of(Access::Untimed));
        FIRST_COUNTER + untimed + (counter - untimed) * TIMED_WORDS
    }

    fn extra_word_of(&self, counter: usize) -> usize {
        self.word_of(self.counters()) + (counter - self.end_of(Access::Untimed)) * EXTRA_WORDS
    }

    /// A bit for each timed counter that cannot grow while the idle task runs.
    pub fn user_events(&self) -> [u64; MAX_COUNTERS / 64] {
        let mut bits = [0; MAX_COUNTERS / 64];
        for opening in self.openings.iter().filter(|o| o.unit.can_multiplex()) {
            for (perf, counter) in opening.unit.perf_events().zip(&opening.counters) {
                if let Some(counter) = counter.filter(|_| perf.encoding.exclude.kernel) {
                    bits[counter / 64] |= 1 << (counter % 64);
                }
            }
        }
        bits
    }
}

fn accesses(
    unit: &Unit,
    hooks_switches: bool,
    shared: usize,
) -> impl Iterator<Item = Option<Access>> {
    unit.perf_events().enumerate().map(move |(member, perf)| {
        if member == 0 && unit.can_multiplex() {
            // A pinned or exclusive counter changes what others can count, so it stays its run's.
            let alone = unit.members.len() == 1 && perf.filter.is_none();
            // Runs compare their counters without this word.
            let is_comparable = perf.encoding.config4 == 0;
            let modest = !perf.encoding.pinned && !perf.encoding.exclusive;
            let room = shared < limit::MAX_SHARED.0 as usize;
            Some(if alone && is_comparable && modest && room {
                Access::Shared
            } else {
                Access::Timed
            })
        } else if derived(perf, hooks_switches).is_some() {
            None
        } else if unit.can_multiplex() {
            Some(Access::Timed)
        } else if is_kernels_own(perf) {
            Some(Access::Memory)
        } else {
            Some(Access::Untimed)
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::count::open::Member;
    use crate::event::{Catalog, Options};

    fn layout(list: &str) -> Result<Layout> {
        let events = Catalog::new(Options::default()).parse(list).unwrap();
        let members = events
            .into_iter()
            .enumerate()
            .map(|(index, event)| Member { index, event });
        Layout::new(
            Unit::split(members.collect()),
            Vec::new(),
            Extras {
                hooks_switches: true,
                ..Extras::default()
            },
        )
    }

    fn words(layout: &Layout) -> Vec<Words> {
        layout.outputs.iter().map(|output| output.words).collect()
    }

    #[test]
    fn clocks_and_switches_need_no_counter() {
        let layout = layout("cpu-clock,task-clock:u,cs,cs:u,{faults,cs}").unwrap();
        let expected = [0, 0, 1, 2, 3, 1].map(Words::Count);
        assert_eq!(words(&layout), expected);
        assert_eq!((layout.counters(), layout.openings.len()), (2, 2));
    }

    #[test]
    fn members_have_times_and_repeats_share_a_counter() {
        let layout = layout("0:0,{0:1,0:2:u,faults},0:0").unwrap();
        let expected = [2, 5, 8, 11, 2].map(|first| Words::Timed { first, extra: None });
        assert_eq!(words(&layout), expected);
        assert_eq!((layout.row_words(), layout.user_events()[0]), (14, 0b100));
    }

    #[test]
    fn too_many_counters_are_refused() {
        let list = |count| {
            (0..count)
                .map(|n| format!("0:{n}"))
                .collect::<Vec<_>>()
                .join(",")
        };
        assert_eq!(
            layout(&list(MAX_COUNTERS)).unwrap().end_of(Access::Shared),
            16
        );
        assert_eq!(
            layout(&list(MAX_COUNTERS + 1)).unwrap_err().kind(),
            ErrorKind::LimitExceeded
        );
    }
}
