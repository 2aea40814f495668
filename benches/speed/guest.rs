//! Has a copy of the benchmark measure rows in a QEMU guest.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use serde_json::Value;

use crate::bench::Bench;
use crate::options::output_of;
use crate::report::{Cells, Row};
use crate::rig::empty;
use crate::rig::tree::Tree;
use crate::support::process::words;

/// Starts a line on which the guest gives the cells of its rows, by name.
const MARK: &str = "results: ";

/// A guest whose nanosecond is one instruction.
pub const COUNTING_MACHINE: &str = "--icount --cpus 1 --memory 2048";

/// From Debian's libbpf-tools.
pub const RUNQLAT: &str = "/usr/sbin/runqlat";

/// The programs for one architecture.
pub struct Programs {
    pub bench: String,
    pub ktally: String,
    pub perf: Option<String>,
}

impl Programs {
    pub fn native(bench: &Bench) -> Self {
        Self {
            bench: std::env::current_exe().unwrap().display().to_string(),
            ktally: bench.options.ktally.clone(),
            perf: bench.options.perf.clone(),
        }
    }

    /// Cross-builds the checkout. Its BPF programs are the same in every profile.
    pub fn arm64(bench: &Bench) -> Result<Self, String> {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/cargo-arm64");
        let arguments = "build --quiet --bench speed --bin ktally --message-format json";
        let messages = output_of(script, &arguments.split(' ').collect::<Vec<_>>())?;
        let executable = |name: &str| {
            let messages = messages.lines().flat_map(serde_json::from_str::<Value>);
            let mut built = messages.filter(|message| message["target"]["name"] == name);
            let path = built.find_map(|message| Some(message["executable"].as_str()?.into()));
            path.ok_or_else(|| format!("the cross build made no {name}"))
        };
        Ok(Self {
            bench: executable("speed")?,
            ktally: executable("ktally")?,
            perf: bench.options.arm64_perf.clone(),
        })
    }
}

/// Boots `machine`, in the words of `vmtest run`, and gives the cells of the selected rows.
pub fn measure(bench: &Bench, rows: &[Row], machine: &str, programs: &Programs) -> Vec<Cells> {
    let files = Tree::new();
    let object = files.file("empty.o");
    std::fs::write(&object, &*empty::OBJECT).unwrap();

    let mut vmtest = vmtest();
    vmtest.args(words(&format!(
        "run {machine} --timeout 900 --append norandmaps"
    )));
    vmtest.args(["--file", &format!("{object}:/empty.o")]);
    vmtest.args(["--env", &format!("{}=/empty.o", empty::VARIABLE)]);
    let mut inside = vec![programs.bench.clone(), "--in-guest".into()];
    let tools = [
        ("--ktally", Some(&programs.ktally)),
        ("--perf", programs.perf.as_ref()),
    ];
    for (option, program) in tools {
        let Some(program) = program else { continue };
        let program = std::path::absolute(program).unwrap().display().to_string();
        vmtest.args(["--program", &program]);
        inside.extend([option.into(), program]);
    }
    if programs.ktally == bench.options.ktally && Path::new(RUNQLAT).exists() {
        vmtest.args(["--program", RUNQLAT]);
    }
    inside.extend(bench.options.quick.then(|| "--quick".into()));
    let names = rows.iter().map(|row| row.name.clone());
    inside.extend(names.filter(|name| bench.selects(name)));

    let output = vmtest.arg("--").args(inside).output().expect("cargo");
    let console = String::from_utf8_lossy(&output.stdout);
    let complaint = String::from_utf8_lossy(&output.stderr);
    let last_words = |text: &str| text.lines().last().unwrap_or_default().to_owned();
    let (complaint, said) = (last_words(&complaint), last_words(&console));
    assert!(output.status.success(), "{complaint}: {said}");
    let results = console.lines().find_map(|line| line.strip_prefix(MARK));
    let mut results: BTreeMap<String, Cells> =
        serde_json::from_str(results.expect("results")).unwrap();
    let cells = rows.iter().map(|row| results.remove(&row.name));
    cells.map(Option::unwrap_or_default).collect()
}

/// The guest's side.
pub fn answer(rows: &[Row]) {
    let cells: BTreeMap<_, _> = rows.iter().map(|row| (&row.name, &row.cells)).collect();
    println!("{MARK}{}", serde_json::to_string(&cells).unwrap());
}

/// `$VMTEST` if that is set, as in the scripts.
fn vmtest() -> Command {
    if let Some(built) = std::env::var_os("VMTEST") {
        return Command::new(built);
    }
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(env!("CARGO_MANIFEST_DIR"));
    cargo.args(words("run --quiet --package vmtest --"));
    cargo
}
