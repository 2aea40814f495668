//! Runs a command in a QEMU guest on a chosen kernel. `docs/testing.md` is the manual.

mod arch;
mod cache;
mod console;
mod debian;
mod guest;
mod host;
mod init;
mod initramfs;
mod kernels;
mod libraries;
mod matrix;
mod model_pmu;
mod options;
mod perf;
mod qemu;
mod verdict;

use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

use arch::Arch;

/// Run commands and tests in QEMU guests
#[derive(Debug, Parser)]
#[command(name = "vmtest")]
enum Command {
    /// Boot a kernel, run a command, and exit with its status
    Run(Box<options::Guest>),
    /// Run ktally's test suite in every guest of vmtest/guests.txt
    Matrix(matrix::Args),
    /// Print the path of a kernel's image, fetching it if needed
    Kernel {
        /// 5.10, 6.1, 6.12 or 7
        name: String,
        /// The kernel's architecture
        #[arg(long, value_enum, default_value_t = Arch::HOST)]
        arch: Arch,
    },
    /// Print the path of Debian's perf 6.12, fetching it if needed
    Perf,
    /// Print the directory of libraries for cross builds, fetching them if needed
    Sysroot {
        /// The target's architecture
        #[arg(value_enum)]
        arch: Arch,
    },
    /// Unpack Debian packages into the cache, without installing them, and print the directory
    Unpack {
        /// The packages' architecture
        #[arg(long, value_enum, default_value_t = Arch::HOST)]
        arch: Arch,
        /// A Debian suite, such as bookworm
        suite: String,
        /// Package names; dependencies are not followed
        #[arg(required = true)]
        packages: Vec<String>,
    },
    /// Fetch a Debian source package into the cache, and print the directory
    Source {
        /// A Debian suite, such as bookworm
        suite: String,
        /// The source package's NAME, or NAME=VERSION
        package: String,
    },
}

fn main() -> ExitCode {
    run(Command::parse()).unwrap_or_else(|error| {
        eprintln!("vmtest: {error:#}");
        ExitCode::from(verdict::GUEST_FAILED)
    })
}

fn run(command: Command) -> Result<ExitCode> {
    match command {
        Command::Run(guest) => Ok(match guest::run(&guest, &mut io::stdout())? {
            Ok(_) => ExitCode::SUCCESS,
            Err(failure) => {
                eprintln!("vmtest: {failure}");
                ExitCode::from(failure.exit_status())
            }
        }),
        Command::Matrix(args) => Ok(ExitCode::from(u8::from(!matrix::run(&args)?))),
        Command::Kernel { name, arch } => print(kernels::image(&name, arch)?),
        Command::Perf => print(perf::directory(Arch::HOST)?.join(perf::PROGRAM)),
        Command::Source { suite, package } => print(debian::source(&suite, &package)?),
        Command::Sysroot { arch } => print(libraries::sysroot(arch)?),
        Command::Unpack {
            arch,
            suite,
            packages,
        } => print(debian::unpacked(&suite, arch, &packages)?),
    }
}

fn print(path: PathBuf) -> Result<ExitCode> {
    println!("{}", path.display());
    Ok(ExitCode::SUCCESS)
}
