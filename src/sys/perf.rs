//! One perf event descriptor.

use std::ffi::CStr;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use perf_event_open_sys::bindings::{self, perf_event_attr};
use perf_event_open_sys::ioctls;

use crate::model::event::Encoding;

/// Whom a counter watches.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Site<'a> {
    Cpu(u32),
    Cgroup {
        directory: BorrowedFd<'a>,
        cpu: u32,
    },
    /// With a `cpu`, the task is counted only while it runs there.
    Task {
        tid: u32,
        inherit: bool,
        cpu: Option<u32>,
    },
}

impl Site<'_> {
    pub const THIS_THREAD: Self = Self::Task {
        tid: 0,
        inherit: false,
        cpu: None,
    };

    pub fn cpu(self) -> Option<u32> {
        match self {
            Self::Cpu(cpu) | Self::Cgroup { cpu, .. } => Some(cpu),
            Self::Task { .. } => None,
        }
    }
}

/// When a group's leader starts to count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Start {
    WhenEnabled,
    OnExec,
}

/// A counter's totals: the count, and the nanoseconds it was enabled and running.
pub(crate) type Reading = [u64; 3];

#[derive(Debug)]
pub(crate) struct Counter(OwnedFd);

impl Counter {
    /// Opens a counter. With a `leader` it counts whenever that does.
    pub fn open(
        encoding: &Encoding,
        site: Site<'_>,
        start: Start,
        leader: Option<&Self>,
    ) -> io::Result<Self> {
        Self::open_as(attributes(encoding), encoding, site, start, leader)
    }

    /// Opens a leader that answers [`Counter::group_size`] and not [`Counter::read`].
    pub fn open_for_group_size(encoding: &Encoding, site: Site<'_>) -> io::Result<Self> {
        let mut attr = attributes(encoding);
        attr.read_format = bindings::PERF_FORMAT_GROUP.into();
        Self::open_as(attr, encoding, site, Start::WhenEnabled, None)
    }

    /// Adds a member to `leader`'s group that answers [`Counter::read_group`].
    pub fn open_group_reader(
        encoding: &Encoding,
        site: Site<'_>,
        leader: &Self,
    ) -> io::Result<Self> {
        let mut attr = attributes(encoding);
        attr.read_format |= u64::from(bindings::PERF_FORMAT_GROUP);
        Self::open_as(attr, encoding, site, Start::WhenEnabled, Some(leader))
    }

    /// Opens a counter whose buffer gets a record for each cgroup that is made on `cpu`.
    pub fn open_for_cgroup_births(encoding: &Encoding, cpu: u32, wake_at: u32) -> io::Result<Self> {
        let mut attr = attributes(encoding);
        attr.set_cgroup(1);
        // The kernel offers these records only to a CPU's events that also ask for another kind.
        attr.set_bpf_event(1);
        attr.set_watermark(1);
        attr.wakeup_watermark = wake_at;
        Self::open_as(attr, encoding, Site::Cpu(cpu), Start::WhenEnabled, None)
    }

    fn open_as(
        mut attr: perf_event_attr,
        encoding: &Encoding,
        site: Site<'_>,
        start: Start,
        leader: Option<&Self>,
    ) -> io::Result<Self> {
        if leader.is_none() {
            attr.set_disabled(1);
            attr.set_enable_on_exec((start == Start::OnExec).into());
            attr.set_pinned(encoding.pinned.into());
            attr.set_exclusive(encoding.exclusive.into());
        }
        let mut flags = bindings::PERF_FLAG_FD_CLOEXEC;
        let (pid, cpu) = match site {
            Site::Cpu(cpu) => (-1, cpu.cast_signed()),
            Site::Cgroup { directory, cpu } => {
                flags |= bindings::PERF_FLAG_PID_CGROUP;
                (directory.as_raw_fd(), cpu.cast_signed())
            }
            Site::Task { tid, inherit, cpu } => {
                attr.set_inherit(inherit.into());
                (tid.cast_signed(), cpu.map_or(-1, u32::cast_signed))
            }
        };
        let group = leader.map_or(-1, |leader| leader.0.as_raw_fd());
        // SAFETY: `attr` is initialised, and its `size` is that of the structure.
        let fd = check(unsafe {
            perf_event_open_sys::perf_event_open(&raw mut attr, pid, cpu, group, flags.into())
        })?;
        // SAFETY: the kernel has just made this descriptor, so nothing else owns it.
        Ok(Self(unsafe { OwnedFd::from_raw_fd(fd) }))
    }

    pub fn set_filter(&self, filter: &CStr) -> io::Result<()> {
        // SAFETY: the descriptor is a perf event, and the kernel only reads the string.
        check(unsafe { ioctls::SET_FILTER(self.0.as_raw_fd(), filter.as_ptr().cast_mut()) })
            .map(drop)
    }

    pub fn set_enabled(&self, enabled: bool) -> io::Result<()> {
        let request = if enabled {
            ioctls::ENABLE
        } else {
            ioctls::DISABLE
        };
        // SAFETY: the descriptor is a perf event, and both requests take a plain number.
        check(unsafe { request(self.0.as_raw_fd(), 0) }).map(drop)
    }

    /// For a group of up to three.
    pub fn group_size(&self) -> Option<u64> {
        let mut words = [[0; 8]; 4];
        rustix::io::read(&self.0, words.as_flattened_mut()).ok()?;
        Some(u64::from_ne_bytes(words[0]))
    }

    /// Reads the `members` counters that joined the group before this one, leader first. `None` if
    /// the group has lost a member, here or in a task that inherited it. In the second case it reads
    /// again for as long as `try_again` says so.
    pub fn read_group<'a>(
        &self,
        members: usize,
        words: &'a mut Vec<[u8; 8]>,
        try_again: &mut dyn FnMut() -> bool,
    ) -> Option<impl Iterator<Item = Reading> + use<'a>> {
        // The group's size, its two times, and a count for each member and for this counter.
        words.resize(3 + members + 1, [0; 8]);
        let length = loop {
            match rustix::io::read(&self.0, words.as_flattened_mut()) {
                Err(rustix::io::Errno::CHILD) if try_again() => {}
                outcome => break outcome.ok()?,
            }
        };
        let [enabled, running] = [words[1], words[2]].map(u64::from_ne_bytes);
        let counts = words[3..][..members].iter();
        (length == 8 * words.len())
            .then(|| counts.map(move |&count| [u64::from_ne_bytes(count), enabled, running]))
    }

    /// `None` if the read failed, or if a pinned event has lost its hardware counter.
    pub fn read(&self) -> Option<Reading> {
        let mut bytes = [[0; 8]; 3];
        let length = rustix::io::read(&self.0, bytes.as_flattened_mut()).ok()?;
        (length == size_of::<Reading>()).then(|| bytes.map(u64::from_ne_bytes))
    }
}

impl AsFd for Counter {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

fn check(result: i32) -> io::Result<i32> {
    if result < 0 {
        Err(io::Error::last_os_error())
    } else {
        Ok(result)
    }
}

/// The word of flags in the attributes of a counter that is neither pinned nor exclusive.
pub(crate) fn flag_word(encoding: &Encoding) -> u64 {
    attributes(encoding)._bitfield_1.get(0, 64)
}

fn attributes(encoding: &Encoding) -> perf_event_attr {
    let mut attr = perf_event_attr::default();
    [attr.config, attr.config1, _, attr.config3] = encoding.config;
    (attr.config2, attr.config4) = (encoding.config[2], encoding.config4);
    attr.size = size_of::<perf_event_attr>() as u32;
    attr.type_ = encoding.type_;
    attr.bp_type = encoding.bp_type;
    attr.read_format = u64::from(
        bindings::PERF_FORMAT_TOTAL_TIME_ENABLED | bindings::PERF_FORMAT_TOTAL_TIME_RUNNING,
    );
    let exclude = encoding.exclude;
    attr.set_exclude_user(exclude.user.into());
    attr.set_exclude_kernel(exclude.kernel.into());
    attr.set_exclude_hv(exclude.hypervisor.into());
    attr.set_exclude_idle(exclude.idle.into());
    attr.set_exclude_host(exclude.host.into());
    attr.set_exclude_guest(exclude.guest.into());
    attr.set_precise_ip(encoding.precise_ip.into());
    attr
}
