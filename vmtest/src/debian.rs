//! Fetches Debian packages of any suite and architecture, leaving the host's apt state alone.

use std::env;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::arch::Arch;
use crate::{cache, host};

/// The suite of the guests' user space. Its libraries run on any newer C library.
pub const BASE_SUITE: &str = "bookworm";
const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";
const INDEX_LIFETIME: Duration = Duration::from_secs(3600);

/// A cached directory with the files of `packages`.
pub fn unpacked(suite: &str, arch: Arch, packages: &[impl AsRef<str>]) -> Result<PathBuf> {
    let packages: Vec<&str> = packages.iter().map(AsRef::as_ref).collect();
    let stem = format!("{}-{suite}-{}", packages[0], arch.debian());
    let name = cache::name(&stem, packages.join(" "));
    cache::directory(&name, |into| {
        Archive::open(suite, arch)?.unpack(&packages, into)
    })
}

/// A cached directory with the archives that make up a source package.
pub fn source(suite: &str, package: &str) -> Result<PathBuf> {
    cache::directory(&format!("source-{suite}-{package}"), |into| {
        let archive = Archive::with_index("deb-src", suite, Arch::HOST)?;
        let download = ["source", "--download-only", "--only-source", package];
        host::output(archive.apt("apt-get").args(download).current_dir(into)).map(drop)
    })
}

/// One suite of Debian's archive, with a private package index.
pub struct Archive {
    state: PathBuf,
    arch: Arch,
    _lock: File,
}

impl Archive {
    pub fn open(suite: &str, arch: Arch) -> Result<Self> {
        Self::with_index("deb", suite, arch)
    }

    fn with_index(kind: &str, suite: &str, arch: Arch) -> Result<Self> {
        ensure!(
            Path::new(KEYRING).exists(),
            "{KEYRING} is missing; install debian-archive-keyring"
        );
        let name = format!("{kind}-{suite}-{}", arch.debian());
        let archive = Self {
            _lock: cache::lock(&name)?,
            state: cache::path(&name)?,
            arch,
        };
        let stamp = archive.state.join("updated");
        let age = stamp
            .metadata()
            .ok()
            .and_then(|stamp| stamp.modified().ok()?.elapsed().ok());
        if age.is_none_or(|age| age > INDEX_LIFETIME) {
            fs::create_dir_all(archive.state.join("lists/partial"))?;
            fs::create_dir_all(archive.state.join("archives/partial"))?;
            fs::write(archive.state.join("status"), "")?;
            let source = format!(
                "{kind} [signed-by={KEYRING} target=Packages,Sources] {} {suite} main\n",
                mirror()?
            );
            fs::write(archive.state.join("sources.list"), source)?;
            host::output(archive.apt("apt-get").args(["update", "--error-on=any"]))?;
            fs::write(stamp, "")?;
        }
        Ok(archive)
    }

    /// The names of the packages that start with `prefix`.
    pub fn names(&self, prefix: &str) -> Result<String> {
        host::output(self.apt("apt-cache").args(["pkgnames", prefix]))
    }

    /// A package and all that it depends on.
    pub fn with_dependencies(&self, package: &str) -> Result<Vec<String>> {
        let install = ["install", "--simulate", "--no-install-recommends", package];
        let plan = host::output(self.apt("apt-get").args(install))?;
        let installed = plan.lines().filter_map(|line| line.strip_prefix("Inst "));
        let names = installed.filter_map(|line| line.split(' ').next());
        Ok(names.map(str::to_owned).collect())
    }

    pub fn unpack(&self, packages: &[impl AsRef<OsStr>], into: &Path) -> Result<()> {
        let downloads = tempfile::tempdir_in(&self.state)?;
        host::output(
            self.apt("apt-get")
                .arg("download")
                .args(packages)
                .current_dir(&downloads),
        )?;
        for deb in fs::read_dir(&downloads)? {
            host::output(
                Command::new("dpkg-deb")
                    .arg("-x")
                    .arg(deb?.path())
                    .arg(into),
            )?;
        }
        Ok(())
    }

    fn apt(&self, tool: &str) -> Command {
        let (state, arch) = (self.state.display(), self.arch.debian());
        let mut command = Command::new(tool);
        for setting in [
            format!("Dir::Etc::SourceList={state}/sources.list"),
            "Dir::Etc::SourceParts=/nonexistent".into(),
            format!("Dir::State::Lists={state}/lists"),
            format!("Dir::State::status={state}/status"),
            format!("Dir::Cache={state}"),
            format!("APT::Architecture={arch}"),
            format!("APT::Architectures={arch}"),
            "Acquire::Retries=3".into(),
        ] {
            command.args(["-o", &setting]);
        }
        command
    }
}

fn mirror() -> Result<String> {
    if let Some(mirror) = env::var("VMTEST_MIRROR")
        .ok()
        .filter(|mirror| !mirror.is_empty())
    {
        return Ok(mirror);
    }
    let sources = [
        "indextargets",
        "--format",
        "$(REPO_URI)",
        "Origin: Debian",
        "Label: Debian",
    ];
    let mirrors = host::output(Command::new("apt-get").args(sources))?;
    let mirror = mirrors.lines().next().context(
        "apt knows no Debian mirror; run `apt-get update`, or set VMTEST_MIRROR to a mirror's URL",
    )?;
    Ok(mirror.to_owned())
}
