//! Runs the host's tools.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

/// The standard output of a tool that must succeed.
pub fn output(command: &mut Command) -> Result<String> {
    let tool = command.get_program().display().to_string();
    let output = command
        .env("LC_ALL", "C")
        .stdin(Stdio::null())
        .output()
        .with_context(|| format!("cannot run {tool}; is it installed?"))?;
    ensure!(
        output.status.success(),
        "{tool} failed: {}",
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// The absolute path of a program, found as a shell would find it.
pub fn program(name: &Path) -> Result<PathBuf> {
    if is_path(name) {
        ensure!(name.is_file(), "there is no program {}", name.display());
        return absolute(name);
    }
    env::split_paths(&env::var_os("PATH").unwrap_or_default())
        .map(|directory| directory.join(name))
        .find(|path| path.is_file())
        .with_context(|| format!("{} is not in PATH; install it", name.display()))
}

/// Whether a command names a file, rather than something to look up in `PATH`.
pub fn is_path(command: &Path) -> bool {
    command.components().count() > 1
}

/// An absolute path without `..`, which an archive cannot hold.
pub fn absolute(path: &Path) -> Result<PathBuf> {
    let absolute = std::path::absolute(path)?;
    if absolute.iter().any(|part| part == "..") {
        return path
            .canonicalize()
            .with_context(|| format!("cannot find {}", path.display()));
    }
    Ok(absolute)
}
