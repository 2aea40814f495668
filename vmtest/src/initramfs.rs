//! The guest's root file system, as an archive that the kernel unpacks.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use cpio::newc::{Builder, ModeFileType, trailer};

enum Entry {
    Directory,
    Link(PathBuf),
    Copy(PathBuf),
    Script(String),
}

/// Entries by absolute path, which sorts each directory before its contents.
#[derive(Default)]
pub struct Initramfs(BTreeMap<PathBuf, Entry>);

impl Initramfs {
    pub fn directory(&mut self, path: &Path) {
        self.insert(path, Entry::Directory);
    }

    pub fn link(&mut self, path: &Path, target: &Path) {
        self.insert(path, Entry::Link(target.to_owned()));
    }

    pub fn script(&mut self, path: &Path, text: String) {
        self.insert(path, Entry::Script(text));
    }

    /// Adds a file or a tree. Links inside a tree stay links.
    pub fn copy(&mut self, path: &Path, source: &Path) -> Result<()> {
        let metadata = source
            .metadata()
            .with_context(|| format!("cannot read {}", source.display()))?;
        if !metadata.is_dir() {
            self.insert(path, Entry::Copy(source.to_owned()));
            return Ok(());
        }
        self.directory(path);
        for child in fs::read_dir(source)? {
            let child = child?;
            let (path, kind) = (path.join(child.file_name()), child.file_type()?);
            if kind.is_symlink() {
                self.link(&path, &fs::read_link(child.path())?);
            } else if kind.is_file() || kind.is_dir() {
                self.copy(&path, &child.path())?;
            }
        }
        Ok(())
    }

    fn insert(&mut self, path: &Path, entry: Entry) {
        for parent in path.ancestors().skip(1) {
            self.0.entry(parent.to_owned()).or_insert(Entry::Directory);
        }
        self.0.insert(path.to_owned(), entry);
    }

    /// Writes the archive. Everything in it belongs to root and is readable by all.
    pub fn write(self, file: &File) -> Result<()> {
        let mut archive = BufWriter::new(file);
        for (path, entry) in self.0 {
            let (kind, mode, contents) = match entry {
                Entry::Directory => (ModeFileType::Directory, 0o755, Vec::new()),
                Entry::Link(target) => (
                    ModeFileType::Symlink,
                    0o777,
                    target.into_os_string().into_vec(),
                ),
                Entry::Script(text) => (ModeFileType::Regular, 0o755, text.into_bytes()),
                Entry::Copy(source) => {
                    let contents = fs::read(&source)
                        .with_context(|| format!("cannot read {}", source.display()))?;
                    let executable = source.metadata()?.permissions().mode() & 0o111 != 0;
                    (
                        ModeFileType::Regular,
                        if executable { 0o755 } else { 0o644 },
                        contents,
                    )
                }
            };
            let name = path
                .to_str()
                .with_context(|| format!("{} is not UTF-8", path.display()))?;
            let size = contents
                .len()
                .try_into()
                .with_context(|| format!("{name} is over 4 GiB"))?;
            let header = Builder::new(&format!(".{name}"))
                .mode(mode)
                .set_mode_file_type(kind);
            let mut member = header.write(&mut archive, size);
            member.write_all(&contents)?;
            member.finish()?;
        }
        Ok(trailer(archive)?.flush()?)
    }
}
