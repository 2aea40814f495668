//! Assembles a guest, boots it and watches it to the end.

use std::env;
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use crate::arch::Arch;
use crate::console::Console;
use crate::initramfs::Initramfs;
use crate::options::Guest;
use crate::verdict::{self, Rules, Verdict};
use crate::{debian, host, init, kernels, libraries, model_pmu, perf, qemu};

/// Runs the guest's command, copying its output to `output` line by line.
pub fn run(guest: &Guest, output: &mut impl Write) -> Result<Verdict> {
    let kernel = kernels::image(&guest.kernel, guest.arch)?;
    let root = tempfile::NamedTempFile::with_prefix("vmtest-")?;
    match &guest.root {
        Some(directory) => write_disk(directory, root.path())?,
        None => files(guest)?.write(root.as_file())?,
    }
    let qemu = qemu::command(guest, &kernel, root.path())?;
    let (console, timed_out) = watch(qemu, Duration::from_secs(guest.timeout.into()), output)?;
    let rules = Rules {
        needs_tests: guest.tests,
        forbids_skips: guest.allow_skip.as_deref() == Some(""),
    };
    Ok(verdict::judge(&console, timed_out, rules))
}

/// The image is sparse, so its size costs nothing.
fn write_disk(directory: &Path, image: &Path) -> Result<()> {
    let mut mke2fs = Command::new("/sbin/mke2fs");
    host::output(
        mke2fs
            .args(["-q", "-t", "ext4", "-d"])
            .args([directory, image])
            .arg("8G"),
    )?;
    Ok(())
}

/// Host paths stay the same in the guest, so that paths compiled into test programs hold.
fn files(guest: &Guest) -> Result<Initramfs> {
    let mut root = Initramfs::default();
    let busybox = debian::unpacked(debian::BASE_SUITE, guest.arch, &["busybox-static"])?;
    root.copy("/bin/busybox".as_ref(), &busybox.join("bin/busybox"))?;
    if guest.is_unprivileged() {
        add_program(
            &mut root,
            init::SETPRIV_PATH.as_ref(),
            &setpriv(guest.arch)?,
            guest.arch,
        )?;
    }

    if guest.perf {
        root.copy(init::PERF_DIRECTORY.as_ref(), &perf::directory(guest.arch)?)?;
    }
    if guest.pmu.is_some() {
        let module = model_pmu::module(&guest.kernel, guest.arch)?;
        root.copy(model_pmu::GUEST_PATH.as_ref(), &module)?;
    }

    let mut command = PathBuf::from(&guest.command[0]);
    if host::is_path(&command) {
        command = host::program(&command)?;
        add_program(&mut root, &command, &command, guest.arch)?;
    }
    for program in &guest.programs {
        let path = host::program(program)?;
        let name = program.file_name().unwrap_or_default();
        root.link(&Path::new("/usr/local/bin").join(name), &path);
        add_program(&mut root, &path, &path, guest.arch)?;
        // Given a bare name, busybox's shell would prefer its own tool.
        if command == name {
            command = path;
        }
    }
    for file in &guest.files {
        let (source, path) = file.split_once(':').unwrap_or((file, file));
        root.copy(&host::absolute(path.as_ref())?, source.as_ref())?;
    }

    let directory = env::current_dir()?;
    root.directory(&directory);
    root.script("/init".as_ref(), init::SCRIPT.to_owned());
    root.script(
        init::SETTINGS_PATH.as_ref(),
        init::settings(guest, &command.to_string_lossy(), &directory)?,
    );
    Ok(root)
}

fn setpriv(arch: Arch) -> Result<PathBuf> {
    if arch == Arch::HOST {
        host::program("setpriv".as_ref())
    } else {
        Ok(libraries::sysroot(arch)?.join("usr/bin/setpriv"))
    }
}

fn add_program(root: &mut Initramfs, path: &Path, program: &Path, arch: Arch) -> Result<()> {
    for (path, library) in libraries::of(program, arch)? {
        root.copy(&host::absolute(&path)?, &library)?;
    }
    root.copy(path, program)
}

/// Reads the console until the status, QEMU's end or the time-out, and says if it was the last.
fn watch(mut qemu: Command, timeout: Duration, output: &mut impl Write) -> Result<(Console, bool)> {
    let deadline = Instant::now() + timeout;
    let (reader, writer) = io::pipe()?;
    let mut child = qemu
        .stdin(Stdio::null())
        .stdout(writer.try_clone()?)
        .stderr(writer)
        .spawn()
        .context("cannot start QEMU")?;
    // The command holds the pipe's writing end, which would keep the reader waiting.
    drop(qemu);

    let (sender, lines) = mpsc::channel();
    thread::spawn(move || {
        let mut reader = BufReader::new(reader);
        loop {
            let mut line = Vec::new();
            if !matches!(reader.read_until(b'\n', &mut line), Ok(1..)) || sender.send(line).is_err()
            {
                break;
            }
        }
    });

    let mut console = Console::default();
    let mut timed_out = false;
    while console.status.is_none() && !timed_out {
        match lines.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
            Ok(line) => output.write_all(console.read(&line))?,
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => break,
        }
        timed_out = Instant::now() >= deadline;
    }
    child.kill()?;
    child.wait()?;
    // An unfinished last line often names the test that hung.
    if timed_out {
        lines.iter().try_for_each(|line| output.write_all(&line))?;
    }
    output.flush()?;
    Ok((console, timed_out))
}
