//! The workflow of `docs/compare.md`, step by step as GitHub would run it.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use super::command;
use crate::support::process::{Output, ktally};
use crate::support::{Need, Process, Suite};

const PAGE: &str = include_str!("../../../docs/compare.md");

pub fn register(suite: &mut Suite) {
    suite.test(&[Need::Root], the_documented_workflow_gates_a_project);
}

/// The script of each `run: |`.
fn scripts() -> Vec<String> {
    let yaml = PAGE
        .split("```yaml\n")
        .nth(1)
        .unwrap()
        .split("```")
        .next()
        .unwrap();
    let script = |text: &str| {
        let lines = text
            .lines()
            .map_while(|line| line.strip_prefix("          "));
        lines.collect::<Vec<_>>().join("\n")
    };
    assert_eq!(
        yaml.matches("run:").count(),
        yaml.matches("run: |\n").count()
    );
    yaml.split("run: |\n").skip(1).map(script).collect()
}

/// Written here, the file could still be open in another test's fork, and so not executable.
fn write_script(path: &Path, script: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    let mut writer = Command::new("sh");
    let code = r#"printf '#!/bin/sh\n%s\n' "$1" >"$2" && chmod 755 "$2""#;
    let output = Process::spawn(writer.args(["-c", code, "sh", script]).arg(path)).finish();
    assert_eq!(output.status, 0, "{output:?}");
}

/// Runs the steps on two checkouts whose `bench` spins for so many milliseconds. Gives the end of
/// the last step that ran, and the job's summary.
fn job(old: u32, new: u32) -> (Output, String) {
    let directory = tempfile::tempdir().unwrap();
    let at = |path: &str| directory.path().join(path);
    for (checkout, spin) in [("old", old), ("new", new)] {
        let source = at(&format!("{checkout}/source"));
        write_script(
            &source,
            &format!("exec {}", command(&format!("spin {spin}"))),
        );
        fs::write(
            source.with_file_name("Makefile"),
            "bench:\n\tcp source bench\n",
        )
        .unwrap();
    }
    // Stand-ins for the download, and for the change to the machine's settings.
    write_script(&at("tools/curl"), "tar -cz ktally-release");
    write_script(&at("tools/sudo"), "");
    fs::create_dir(at("ktally-release")).unwrap();
    symlink(
        fs::canonicalize(&ktally("")[0]).unwrap(),
        at("ktally-release/ktally"),
    )
    .unwrap();
    fs::create_dir(at("temp")).unwrap();
    fs::write(at("path"), "tools\n").unwrap();

    let mut last = None;
    for script in scripts() {
        let added = fs::read_to_string(at("path")).unwrap().replace('\n', ":");
        let mut step = Command::new("bash");
        step.args(["-e", "-c", &script]).current_dir(&directory);
        step.env("PATH", added + &std::env::var("PATH").unwrap());
        step.env("RUNNER_TEMP", at("temp"))
            .env("GITHUB_PATH", at("path"));
        step.env("GITHUB_STEP_SUMMARY", at("summary"));
        if last.insert(Process::spawn(&mut step).finish()).status != 0 {
            break;
        }
    }
    (
        last.unwrap(),
        fs::read_to_string(at("summary")).unwrap_or_default(),
    )
}

fn the_documented_workflow_gates_a_project() {
    for (old, new, status, outcome, verdict) in [
        (40, 5, 0, "passed", "| below |"),
        (5, 40, 1, "failed", "| ABOVE |"),
    ] {
        let (output, summary) = job(old, new);
        assert_eq!(output.status, status, "{output:?}");
        assert!(
            summary.starts_with(&format!("**Limits:** {outcome}")),
            "{summary}"
        );
        assert!(summary.contains(verdict), "{summary}");
    }
}
