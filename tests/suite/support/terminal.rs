//! A pseudo-terminal.

use std::os::fd::OwnedFd;

use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, ptsname, unlockpt};
use rustix::termios::{Action, LocalModes, tcflow, tcgetattr};

pub struct Terminal {
    /// Gives what programs have written.
    pub screen: OwnedFd,
    pub path: String,
    device: OwnedFd,
}

impl Terminal {
    pub fn open() -> Self {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let screen = openpt(flags).unwrap();
        unlockpt(&screen).unwrap();
        Self {
            device: ioctl_tiocgptpeer(&screen, flags).unwrap(),
            path: ptsname(&screen, Vec::new()).unwrap().into_string().unwrap(),
            screen,
        }
    }

    /// Makes every write block, as Ctrl-S does.
    pub fn stop_output(&self) {
        tcflow(&self.device, Action::OOff).unwrap();
    }

    pub fn is_raw(&self) -> bool {
        let modes = tcgetattr(&self.device).unwrap().local_modes;
        !modes.contains(LocalModes::ICANON)
    }
}
