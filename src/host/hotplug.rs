//! The kernel's announcements of CPUs that come and go.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::net::netlink::{KOBJECT_UEVENT, SocketAddrNetlink};
use rustix::net::{AddressFamily, RecvFlags, SocketFlags, SocketType};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct CpuChange {
    pub cpu: u32,
    pub online: bool,
}

#[derive(Debug)]
pub(crate) struct Announcements(OwnedFd);

impl Announcements {
    pub fn subscribe() -> rustix::io::Result<Self> {
        const KERNEL_GROUP: u32 = 1;
        let socket = rustix::net::socket_with(
            AddressFamily::NETLINK,
            SocketType::DGRAM,
            SocketFlags::CLOEXEC | SocketFlags::NONBLOCK,
            Some(KOBJECT_UEVENT),
        )?;
        rustix::net::bind(&socket, &SocketAddrNetlink::new(0, KERNEL_GROUP))?;
        Ok(Self(socket))
    }

    /// The changes announced since the last call, oldest first.
    pub fn take(&self) -> impl Iterator<Item = CpuChange> {
        std::iter::from_fn(|| {
            let mut message = [0; 64];
            let (length, _) = rustix::net::recv(&self.0, &mut message, RecvFlags::empty()).ok()?;
            Some(parse(&message[..length]))
        })
        .flatten()
    }
}

impl AsFd for Announcements {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

fn parse(message: &[u8]) -> Option<CpuChange> {
    let summary = std::ffi::CStr::from_bytes_until_nul(message).ok()?;
    let (action, cpu) = summary
        .to_str()
        .ok()?
        .split_once("@/devices/system/cpu/cpu")?;
    let online = match action {
        "online" => true,
        "offline" => false,
        _ => return None,
    };
    Some(CpuChange {
        cpu: cpu.parse().ok()?,
        online,
    })
}
