//! Reports selected cgroups that appear after the start, which descriptors cannot follow.
//!
//! Such a cgroup may be gone again before anyone looks, so this listens to the kernel.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustc_hash::{FxHashMap, FxHashSet};
use rustix::event::epoll;
use rustix::fs::inotify::{self, ReadFlags, WatchFlags};
use rustix::io::Errno;

use super::births::Births;
use super::hotplug_probe::HotplugProbe;
use crate::count::totals::Totals;
use crate::host::cgroup::{Found, Hierarchy, child_path};
use crate::host::cpus::CpuSet;
use crate::sys::perf::Site;

pub(super) struct Changes {
    /// Readable when there is something to take.
    pub ready: OwnedFd,
    source: Source,
}

enum Source {
    /// The kernel's records miss no new cgroup. They do not cover renames, and their paths start at the
    /// machine's root.
    Births {
        cpus: FxHashMap<u32, Births>,
        /// The cgroups that were found at the start.
        counted: FxHashSet<u64>,
    },
    /// The path of each directory that inotify watches. Only those that existed at the start are
    /// watched. In a new directory a cgroup could come and go before the watch is added, so the new
    /// directory itself is reported if it could contain a selected cgroup.
    Directories(FxHashMap<i32, Vec<u8>>),
}

impl Changes {
    /// Call it before the walk that finds the cgroups, and [`Changes::watch`] during it.
    pub fn listen(hierarchy: &Hierarchy) -> io::Result<Self> {
        let has_births = !hierarchy.is_v1() && hierarchy.is_whole() && has_controller(hierarchy);
        if has_births && let Ok(changes) = Self::of_births() {
            return Ok(changes);
        }
        Ok(Self {
            ready: inotify::init(inotify::CreateFlags::CLOEXEC | inotify::CreateFlags::NONBLOCK)?,
            source: Source::Directories(FxHashMap::default()),
        })
    }

    fn of_births() -> io::Result<Self> {
        let mut this = Self {
            ready: epoll::create(epoll::CreateFlags::CLOEXEC)?,
            source: Source::Births {
                cpus: FxHashMap::default(),
                counted: FxHashSet::default(),
            },
        };
        for cpu in CpuSet::online().map_err(io::Error::other)?.iter() {
            this.listen_on(cpu)?;
        }
        Ok(this)
    }

    /// Listens on a CPU that has come online. Take its earlier records before calling this.
    pub fn listen_on(&mut self, cpu: u32) -> io::Result<()> {
        if let Source::Births { cpus, .. } = &mut self.source {
            let births = Births::open(cpu)?;
            let flags = epoll::EventFlags::IN | epoll::EventFlags::ET;
            epoll::add(&self.ready, &births, epoll::EventData::new_u64(0), flags)?;
            cpus.insert(cpu, births);
        }
        Ok(())
    }

    /// Notes a cgroup that exists at the start. Call it before its children are listed.
    pub fn watch(&mut self, mount: &Path, found: &Found<'_>, totals: &Totals) -> io::Result<()> {
        match &mut self.source {
            Source::Births { counted, .. } => drop(counted.insert(found.id)),
            Source::Directories(paths) if totals.selector.may_choose_below(found.path) => {
                let directory = mount.join(std::ffi::OsStr::from_bytes(found.path));
                let wanted = WatchFlags::CREATE | WatchFlags::MOVE;
                match inotify::add_watch(&self.ready, directory, wanted) {
                    Ok(watch) => drop(paths.insert(watch, found.path.to_vec())),
                    // The walk skips a cgroup that was removed, and reports one that we may not read.
                    Err(Errno::NOENT | Errno::ACCESS) => {}
                    Err(cause) => return Err(cause.into()),
                }
            }
            Source::Directories(_) => {}
        }
        Ok(())
    }

    /// Adds the changes so far to the losses.
    pub fn take(&self, totals: &mut Totals) {
        match &self.source {
            Source::Births { cpus, counted } => {
                for births in cpus.values() {
                    let is_whole = births.take(|id, path| {
                        let path = path.strip_prefix(b"/").unwrap_or(path);
                        let missed = !counted.contains(&id) && is_selected(path, totals);
                        totals.losses.cgroups_not_followed += u64::from(missed);
                    });
                    totals.losses.cgroups_not_followed += u64::from(!is_whole);
                }
            }
            Source::Directories(paths) => self.take_from_inotify(paths, totals),
        }
    }

    fn take_from_inotify(&self, paths: &FxHashMap<i32, Vec<u8>>, totals: &mut Totals) {
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let mut events = inotify::Reader::new(&self.ready, &mut buffer);
        // The two halves of a rename share a cookie; a creation has none.
        let mut reported_rename = 0;
        while let Ok(event) = events.next() {
            let place = paths.get(&event.wd()).zip(event.file_name());
            let path = place.and_then(|(parent, name)| child_path(parent, name.to_bytes()));
            let matters = event.events().contains(ReadFlags::QUEUE_OVERFLOW)
                || path.is_some_and(|path| {
                    is_selected(&path, totals) || totals.selector.may_choose_below(&path)
                });
            if matters && (event.cookie() == 0 || event.cookie() != reported_rename) {
                reported_rename = event.cookie();
                totals.losses.cgroups_not_followed += 1;
            }
        }
    }
}

/// Until the root first enables some controller, perf events know nothing of the other cgroups.
fn has_controller(hierarchy: &Hierarchy) -> bool {
    let cpu = rustix::thread::sched_getcpu() as u32;
    let can_count = |path: &[u8]| {
        hierarchy.open_cgroup(path).is_ok_and(|directory| {
            let directory = directory.as_fd();
            HotplugProbe::open(Site::Cgroup { directory, cpu }).is_ok()
        })
    };
    let mut has_it = false;
    let walked = hierarchy.walk(|found| {
        has_it = has_it || (found.parent.is_some() && can_count(found.path));
        Ok(found.parent.is_none())
    });
    walked.is_ok() && has_it
}

fn is_selected(path: &[u8], totals: &mut Totals) -> bool {
    !totals.selector.choose(path).is_empty()
}
