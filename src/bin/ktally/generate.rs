//! `ktally generate`: man pages and shell completions, made from the flags' own definitions.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::Context;
use clap_complete::Shell;

/// Where Debian's shells look, below `/usr/share`.
const COMPLETIONS: [(Shell, &str); 3] = [
    (Shell::Bash, "bash-completion/completions/ktally"),
    (Shell::Fish, "fish/vendor_completions.d/ktally.fish"),
    (Shell::Zsh, "zsh/vendor-completions/_ktally"),
];

#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// The `share` directory to write into, such as /usr/local/share
    directory: PathBuf,
}

pub(super) fn run(Args { directory }: Args, whole: &clap::Command) -> anyhow::Result<u8> {
    write(&directory, whole)
        .with_context(|| format!("cannot write into {}", directory.display()))?;
    Ok(0)
}

fn write(share: &Path, whole: &clap::Command) -> io::Result<()> {
    let pages = share.join("man/man1");
    fs::create_dir_all(&pages)?;
    clap_mangen::generate_to(public_command(whole), pages)?;
    for (shell, file) in COMPLETIONS {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut public_command(whole), "ktally", &mut script);
        let path = share.join(file);
        fs::create_dir_all(path.parent().unwrap_or(share))?;
        fs::write(path, script)?;
    }
    Ok(())
}

/// The command without its hidden subcommands, which clap would offer as completions.
fn public_command(whole: &clap::Command) -> clap::Command {
    clap::Command::new("ktally")
        .version(env!("CARGO_PKG_VERSION"))
        .about(whole.get_about().cloned().unwrap_or_default())
        .subcommands(
            whole
                .get_subcommands()
                .filter(|command| !command.is_hide_set()),
        )
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn pages_and_completions_cover_the_public_flags() {
        let share = tempfile::tempdir().unwrap();
        write(share.path(), &crate::Command::command()).unwrap();
        let read = |file| fs::read_to_string(share.path().join(file)).unwrap();
        assert!(read("man/man1/ktally.1").contains(r"ktally\-serve(1)"));
        assert!(read("man/man1/ktally-stat.1").contains(r"\-\-for\-each\-cgroup"));
        assert!(!share.path().join("man/man1/ktally-generate.1").exists());
        for (_, file) in COMPLETIONS {
            assert!(read(file).contains("for-each-cgroup"), "{file}");
            assert!(!read(file).contains("generate"), "{file}");
        }
    }
}
