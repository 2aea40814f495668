//! Compiles the BPF programs, and generates the Rust form of the types that they share.

use std::env;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

use libbpf_cargo::SkeletonBuilder;

fn main() -> ExitCode {
    println!("cargo::rerun-if-changed=bpf");
    println!("cargo::rerun-if-env-changed=CLANG");
    let clang = env::var_os("CLANG").unwrap_or_else(|| "clang".into());
    if Command::new(&clang).arg("--version").output().is_err() {
        eprintln!(
            "ktally needs clang to compile its BPF programs. Install the package `clang` \
             (`apt install clang` or `dnf install clang`), or set CLANG to its path."
        );
        return ExitCode::FAILURE;
    }
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    // `bpf/state.h` says what each variant holds. The last has all the types.
    let build = |variant: u32| {
        let mut builder = SkeletonBuilder::new();
        builder
            .source("bpf/tally.bpf.c")
            .obj(out.join(format!("tally_{variant}.bpf.o")))
            .clang(&clang)
            // Version 3 is the newest instruction set that Linux 5.10 runs.
            .clang_args([
                "-Wall",
                "-Werror",
                "-mcpu=v3",
                &format!("-DVARIANT={variant}"),
            ])
            .rustfmt("");
        match variant {
            2 => builder.build_and_generate(out.join("tally.skel.rs")),
            _ => builder.build(),
        }
    };
    match (0..=2).try_for_each(build) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error:#}");
            ExitCode::FAILURE
        }
    }
}
