//! The steps that give a workload, or the program it becomes, the view of a container or a user.

use std::io;
use std::path::Path;

use rustix::mount::{MountFlags, MountPropagationFlags, UnmountFlags};
use rustix::process::{Gid, Pid, Resource, Rlimit, Uid, WaitOptions};
use rustix::thread::{self, CapabilitySet, CapabilitySets};

use super::sys;

pub fn unshare(namespace: &str) -> io::Result<()> {
    match namespace {
        "cgroup" => sys::unshare(libc::CLONE_NEWCGROUP),
        "time" => sys::unshare(libc::CLONE_NEWTIME),
        "uts" => sys::unshare(libc::CLONE_NEWUTS),
        "mount" => {
            sys::unshare(libc::CLONE_NEWNS)?;
            let private = MountPropagationFlags::PRIVATE | MountPropagationFlags::REC;
            Ok(rustix::mount::mount_change("/", private)?)
        }
        "pid" => {
            sys::unshare(libc::CLONE_NEWPID)?;
            // Only children enter a pid namespace, so the child takes the remaining steps.
            if let Some(child) = sys::fork()? {
                std::process::exit(exit_status(child)?);
            }
            unshare("mount")?;
            mount("proc", "/proc".as_ref())
        }
        _ => Err(io::Error::other("unknown namespace")),
    }
}

/// Waits for a child and gives its status as a shell would.
pub fn exit_status(child: Pid) -> io::Result<i32> {
    let ended = rustix::process::waitpid(Some(child), WaitOptions::empty())?;
    ended
        .and_then(|(_, end)| {
            end.exit_status()
                .or(end.terminating_signal().map(|n| 128 + n))
        })
        .ok_or_else(|| io::Error::other("the child has not ended"))
}

pub fn mount(kind: &str, dir: &Path) -> io::Result<()> {
    rustix::mount::mount(kind, dir, kind, MountFlags::empty(), None).map_err(Into::into)
}

pub fn unmount(dir: &Path) -> io::Result<()> {
    Ok(rustix::mount::unmount(dir, UnmountFlags::DETACH)?)
}

/// Changes the user of the calling thread; the capabilities survive an `exec`.
pub fn become_user(uid: u32, capabilities: &str) -> io::Result<()> {
    let mask = u64::from_str_radix(capabilities, 16).map_err(io::Error::other)?;
    let kept = CapabilitySet::from_bits_retain(mask);
    let (gid, uid) = (Gid::from_raw(uid), Uid::from_raw(uid));
    thread::set_keep_capabilities(true)?;
    thread::set_thread_groups(&[])?;
    thread::set_thread_res_gid(gid, gid, gid)?;
    thread::set_thread_res_uid(uid, uid, uid)?;
    let sets = CapabilitySets {
        effective: kept,
        permitted: kept,
        inheritable: kept,
    };
    thread::set_capabilities(None, sets)?;
    for capability in kept.iter() {
        thread::configure_capability_in_ambient_set(capability, true)?;
    }
    Ok(())
}

pub fn limit(resource: Resource, limit: Option<u64>) -> io::Result<()> {
    let both = Rlimit {
        current: limit,
        maximum: limit,
    };
    Ok(rustix::process::setrlimit(resource, both)?)
}
