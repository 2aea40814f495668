//! A pair of counters that count nothing, and show whether counters at its site work.

use std::io;

use perf_event_open_sys::bindings::{PERF_COUNT_SW_DUMMY, PERF_TYPE_SOFTWARE};

use crate::event::Encoding;
use crate::sys::perf::{Counter, Site, Start};

pub(super) struct HotplugProbe {
    leader: Counter,
    _member: Counter,
}

/// The event that counts nothing.
pub(super) fn dummy() -> Encoding {
    Encoding {
        type_: PERF_TYPE_SOFTWARE,
        config: [PERF_COUNT_SW_DUMMY.into(), 0, 0, 0],
        ..Encoding::default()
    }
}

/// The same, in a form that needs no privilege.
pub(super) fn unprivileged_dummy() -> Encoding {
    let mut encoding = dummy();
    encoding.exclude.kernel = true;
    encoding
}

impl HotplugProbe {
    pub fn open(site: Site<'_>) -> io::Result<Self> {
        let dummy = dummy();
        let leader = Counter::open_for_group_size(&dummy, site)?;
        let _member = Counter::open(&dummy, site, Start::WhenEnabled, Some(&leader))?;
        Ok(Self { leader, _member })
    }

    /// True if its CPU has been offline, which stops all counters for good and breaks up their groups.
    /// Their times stop growing too, but with a coarse clock that is no reliable sign.
    pub fn is_dead(&self) -> bool {
        self.leader.group_size() == Some(1)
    }
}
