//! Builds the kernel module in `model-pmu/`, which gives a guest performance counters.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};

use crate::arch::Arch;
use crate::{cache, host, kernels};

/// Where the guest finds the module.
pub const GUEST_PATH: &str = "/vmtest/model_pmu.ko";
/// The kernel that the module is written for.
const KERNEL: &str = "6.12";

const SOURCES: [(&str, &str); 6] = [
    ("module.c", include_str!("../model-pmu/module.c")),
    ("core.h", include_str!("../model-pmu/core.h")),
    ("counter.h", include_str!("../model-pmu/counter.h")),
    ("package.h", include_str!("../model-pmu/package.h")),
    ("sysfs.h", include_str!("../model-pmu/sysfs.h")),
    ("work.h", include_str!("../model-pmu/work.h")),
];

/// What the kernel's build system gives the compiler for a module on x86-64.
const FLAGS: &str = r#"-c -O2 -std=gnu11 -nostdinc -Wall -Wno-pointer-sign
    -include linux/compiler-version.h -include linux/kconfig.h -include linux/compiler_types.h
    -D__KERNEL__ -DMODULE -DINCLUDE_VERMAGIC -DCC_USING_FENTRY
    -DKBUILD_MODNAME="model_pmu" -DKBUILD_BASENAME="model_pmu" -D__KBUILD_MODNAME=kmod_model_pmu
    -mcmodel=kernel -mno-red-zone -mno-sse -mno-mmx -mno-80387 -fcf-protection=branch
    -fno-pic -fno-PIE -fno-common -fno-strict-aliasing -fno-jump-tables -fno-stack-protector
    -fno-asynchronous-unwind-tables -fshort-wchar -funsigned-char"#;

/// The processors that the module can stand for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Profile {
    /// Intel since Ice Lake: eight general counters, the fixed ones, and top-down
    Intel,
    /// AMD Zen: six counters, of which the NMI watchdog holds one
    Zen,
    /// A small Graviton instance: two counters
    Small,
    /// Intel with P-cores and E-cores, on half of the CPUs each
    Hybrid,
}

impl Profile {
    /// The module's parameters.
    pub fn settings(self) -> &'static str {
        match self {
            Self::Intel => "general=8 fixed=1 watchdog=1 topdown=1",
            Self::Zen => "general=6 watchdog=1",
            Self::Small => "general=2",
            Self::Hybrid => "general=8 fixed=1 watchdog=1 topdown=1 hybrid=1",
        }
    }
}

/// The path of the module, which is built once for each version of its sources and of the kernel.
pub fn module(kernel: &str, arch: Arch) -> Result<PathBuf> {
    ensure!(
        kernel == KERNEL && arch == Arch::X86_64 && arch == Arch::HOST,
        "--pmu needs the kernel {KERNEL}, and an x86-64 guest and host"
    );
    let headers = kernels::headers(kernel, arch)?;
    let name = cache::name("model-pmu", (SOURCES, FLAGS, &headers));
    let directory = cache::directory(&name, |into| build(&headers, into))?;
    Ok(directory.join("model_pmu.ko"))
}

fn build(headers: &[PathBuf], directory: &Path) -> Result<()> {
    for (name, text) in SOURCES {
        fs::write(directory.join(name), text)?;
    }
    let mut gcc = Command::new("gcc");
    gcc.current_dir(directory).args(FLAGS.split_whitespace());
    for part in ["", "generated", "uapi", "generated/uapi"] {
        for tree in headers {
            for top in ["arch/x86/include", "include"] {
                gcc.arg("-I").arg(tree.join(top).join(part));
            }
        }
    }
    host::output(gcc.args(["-o", "model_pmu.ko", "module.c"])).map(drop)
}
