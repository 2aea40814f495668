//! Gets files from a repository, a mirror or a directory. Nothing else in ktally opens a connection.
//!
//! The system's curl does the downloading. It has the machine's certificates and proxy settings, gets
//! its security updates, and keeps a TLS library out of every other run of ktally.

use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::ensure;
use ktally::Name;
use ktally::event::{Download, Repository};
use ktally::host::{distrust_others, is_trusted, programs_in_path};

const WITHOUT_NETWORK: &str = "or name a copy of the repository with --from";

pub(super) enum Origin {
    /// Each repository's own address.
    Publisher,
    Mirror(String),
    Directory(PathBuf),
}

impl Origin {
    pub fn new(from: Option<&str>) -> anyhow::Result<Self> {
        let Some(from) = from else {
            return Ok(Self::Publisher);
        };
        let (scheme, rest) = from.trim().split_once("://").unwrap_or(("file", from));
        let scheme = scheme.to_ascii_lowercase();
        if matches!(scheme.as_str(), "http" | "https") {
            return Ok(Self::Mirror(format!(
                "{scheme}://{}",
                rest.trim_end_matches('/')
            )));
        }
        let directory = PathBuf::from(rest);
        ensure!(
            scheme == "file" && directory.is_dir(),
            "--from takes an http or https URL, or a directory, and '{}' is neither",
            Name::from(from)
        );
        Ok(Self::Directory(directory))
    }

    /// A copy can be of any revision.
    pub fn describe(&self, repository: &Repository) -> String {
        match self {
            Self::Publisher => format!("{} at {:.12}", repository.name, repository.revision),
            _ => format!("a copy of {}", repository.name),
        }
    }
}

impl Download for Origin {
    fn address(&self, repository: &Repository, path: &str) -> String {
        match self {
            Self::Publisher => format!("{}/{path}", repository.url()),
            Self::Mirror(url) => format!("{url}/{path}"),
            Self::Directory(directory) => directory.join(path).display().to_string(),
        }
    }

    fn get(&self, repository: &Repository, path: &str, limit: u64) -> io::Result<Vec<u8>> {
        match self {
            Self::Directory(directory) => read(File::open(directory.join(path))?, limit),
            _ => download(&self.address(repository, path), limit),
        }
    }
}

fn read(source: impl Read, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(limit).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn curl() -> io::Result<Command> {
    let all = programs_in_path("curl");
    let program = all.iter().find(|program| is_trusted(program));
    let missing = || {
        let lack = match all.first() {
            Some(path) => format!(
                "{} is not run, since another user could have written it; install the system's curl",
                path.display()
            ),
            None => "downloading needs curl; install it".into(),
        };
        io::Error::other(format!("{lack}, {WITHOUT_NETWORK}"))
    };
    let mut command = Command::new(program.ok_or_else(missing)?);
    distrust_others(&mut command);
    Ok(command)
}

fn download(url: &str, limit: u64) -> io::Result<Vec<u8>> {
    // A redirect must not give up encryption.
    let protocols = if url.starts_with("https") {
        "=https"
    } else {
        "=http,https"
    };
    // `--disable` ignores .curlrc, and only works as the first option.
    let options = "--disable --silent --show-error --fail --globoff --location --max-redirs 10 \
                   --connect-timeout 30 --speed-limit 100 --speed-time 60";
    let mut command = curl()?;
    command.args(options.split(' '));
    command.args(["--proto", protocols, "--url", url]);
    command.stdin(Stdio::null()).stderr(Stdio::piped());
    let mut child = command.stdout(Stdio::piped()).spawn()?;
    let bytes = (child.stdout.take()).map_or(Ok(Vec::new()), |pipe| read(pipe, limit));
    let end = child.wait_with_output()?;
    let bytes = bytes?;
    if end.status.success() || bytes.len() as u64 == limit {
        return Ok(bytes);
    }
    let complaint = String::from_utf8_lossy(&end.stderr);
    let complaint = Name::from(complaint.lines().next().unwrap_or("curl failed"));
    Err(match complaint.text().contains("error: 404") {
        true => io::Error::new(io::ErrorKind::NotFound, "the server has no such file"),
        false => io::Error::other(format!("{complaint}; try again, {WITHOUT_NETWORK}")),
    })
}
