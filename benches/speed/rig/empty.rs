//! An empty BPF program on the scheduler switch.

use std::sync::LazyLock;

use libbpf_rs::{Link, ObjectBuilder};

/// Names the compiled program in a guest, which has no compiler.
pub const VARIABLE: &str = "SPEED_EMPTY_PROGRAM";

/// Compiled here, so that ktally's own build does not have to.
pub static OBJECT: LazyLock<Vec<u8>> = LazyLock::new(|| {
    if let Some(path) = std::env::var_os(VARIABLE) {
        return std::fs::read(path).expect("the empty program");
    }
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/speed/rig/empty.bpf.c");
    let mut clang = std::process::Command::new("clang");
    clang.args(["-target", "bpf", "-O2", "-g", "-c", source, "-o", "-"]);
    let output = clang.output().expect("clang");
    let complaint = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "clang failed: {complaint}");
    output.stdout
});

/// The program runs until the link is dropped.
pub fn attach() -> Link {
    let object = ObjectBuilder::default().open_memory(&OBJECT).unwrap();
    let object = object.load().unwrap();
    let program = object.progs_mut().next().unwrap();
    program.attach().unwrap()
}
