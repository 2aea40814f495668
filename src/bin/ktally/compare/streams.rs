//! The commands' standard input and output.

use std::ffi::{CStr, CString, OsStr, OsString};
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};

/// What every command has unless it is redirected. Standard output stays free for the result.
pub(super) fn usual(show_output: bool) -> Result<[OwnedFd; 3]> {
    let null = File::options().read(true).write(true).open("/dev/null");
    let null = OwnedFd::from(null.context("cannot open /dev/null")?);
    let output = match show_output {
        true => io::stderr().as_fd().try_clone_to_owned()?,
        false => null.try_clone()?,
    };
    Ok([null, output.try_clone()?, output])
}

/// True if somebody has given ktally itself input, which no command will see.
pub(super) fn has_unread_input() -> bool {
    !rustix::termios::isatty(io::stdin())
        && rustix::io::ioctl_fionread(io::stdin()).is_ok_and(|bytes| bytes > 0)
}

#[derive(PartialEq)]
pub(super) enum Output {
    Usual,
    /// Read and discarded, since some programs skip work when they write to `/dev/null`.
    Pipe,
    File(CString),
}

/// Where one command's streams differ from the usual ones.
pub(super) struct Redirections {
    pub input: Option<CString>,
    pub output: Output,
}

impl Redirections {
    pub fn new(input: Option<OsString>, output: Option<OsString>) -> Result<Self> {
        let input = input.filter(|place| place != "null");
        // In the command, these would name its own empty input.
        let own_input = ["-", "/dev/stdin", "/dev/fd/0", "/proc/self/fd/0"];
        ensure!(
            !own_input
                .iter()
                .any(|name| input.as_ref().is_some_and(|place| place == name)),
            "standard input can be read only once; save it in a file, and give that to --input"
        );
        let input = input.map(|path| CString::new(path.into_vec()));
        let output = match output.as_ref().map(|place| place.as_bytes()) {
            None | Some(b"inherit") => Output::Usual,
            Some(b"null") => Output::File(c"/dev/null".into()),
            Some(b"pipe") => Output::Pipe,
            Some(path) => {
                // Otherwise a misspelt keyword would overwrite a file.
                ensure!(
                    path.contains(&b'/'),
                    "--output takes null, pipe, inherit, or a path with a '/' in it, such as ./out"
                );
                Output::File(CString::new(path)?)
            }
        };
        Ok(Self {
            input: input.transpose()?,
            output,
        })
    }

    /// Checks the input and empties the output. Call it just before each run, since a hook may have
    /// made the one or removed the other.
    pub fn make_ready(&self) -> Result<()> {
        if let Some(path) = self.input.as_deref().map(path_of) {
            let unreadable = || format!("cannot read the input {}", path.display());
            let kind = fs::metadata(path).with_context(unreadable)?.file_type();
            ensure!(
                kind.is_file() || kind.is_char_device() || kind.is_block_device(),
                "the input {} is not a file that every run can read from its start; save it in one",
                path.display()
            );
            File::open(path).with_context(unreadable)?;
        }
        if let Output::File(path) = &self.output {
            let path = path_of(path);
            File::create(path).with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(())
    }
}

fn path_of(path: &CStr) -> &Path {
    OsStr::from_bytes(path.to_bytes()).as_ref()
}
