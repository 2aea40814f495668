//! A counter that counts nothing, and shows whether counters at its site work.

use std::io;

use perf_event_open_sys::bindings::{PERF_COUNT_SW_DUMMY, PERF_TYPE_SOFTWARE};

use crate::event::Encoding;
use crate::sys::perf::{Counter, Site, Start};

pub(super) struct Canary(Counter);

impl Canary {
    pub fn open(site: Site<'_>) -> io::Result<Self> {
        let dummy = Encoding {
            type_: PERF_TYPE_SOFTWARE,
            config: [PERF_COUNT_SW_DUMMY.into(), 0, 0, 0],
            ..Encoding::default()
        };
        let counter = Counter::open(&dummy, site, Start::WhenEnabled, None)?;
        counter.set_enabled(true)?;
        Ok(Self(counter))
    }

    /// True if its CPU has been offline, which stops the clocks of all its counters for good.
    pub fn is_dead(&self) -> bool {
        self.0.read() == self.0.read()
    }
}
