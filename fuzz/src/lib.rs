//! The entry points of the fuzz targets in `fuzz/`. Each panics if a parser breaks a promise.

use std::fs;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::Duration;

use ktally::event::{Catalog, Options};
use ktally::host::{CpuSet, MAX_CPUS};
use ktally::plan::{MAX_EVENTS, Plan};
use ktally::workloads::{Identity, Kind, short_id};
use ktally::{Count, Error, Name, metric};

pub mod recording;

// These two parsers belong to the command line, which no other crate can import.
#[path = "../../src/bin/ktally/stat/control_command.rs"]
mod control;
#[path = "../../src/bin/ktally/stat/lists.rs"]
#[allow(dead_code)]
mod lists;

const PMUS: &str = "bus/event_source/devices";

/// A made-up sysfs with a core PMU that has top-down events, and two instances of an uncore PMU.
#[derive(Debug)]
pub struct Machine(PathBuf);

/// It is written below `TMPDIR`, which `fuzz/run` makes and removes.
pub static MACHINE: LazyLock<Machine> = LazyLock::new(Machine::new);

impl Machine {
    fn new() -> Self {
        let machine =
            Self(std::env::temp_dir().join(format!("ktally-fuzz-{}", std::process::id())));
        fs::create_dir(&machine.0).unwrap();
        for (pmu, number) in [("cpu", "4"), ("uncore_imc_0", "20"), ("uncore_imc_1", "21")] {
            machine.write(pmu, "type", number);
            machine.write(pmu, "format/event", "config:0-7,32-35");
            machine.write(pmu, "format/umask", "config:8-15");
            machine.write(pmu, "format/edge", "config1:18");
            machine.write(pmu, "events/reads", "event=4,umask=?");
            if pmu != "cpu" {
                machine.write(pmu, "cpumask", "0");
                machine.write(pmu, "events/writes", "event=5");
            }
        }
        machine.write("cpu", "events/slots", "event=0,umask=4");
        machine.write("cpu", "events/topdown-retiring", "event=0,umask=0x80");
        machine
    }

    fn write(&self, pmu: &str, file: &str, content: impl AsRef<[u8]>) {
        let path = self.0.join(PMUS).join(pmu).join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    fn catalog(&self) -> Catalog {
        Catalog::with_sysfs(Options::default(), self.0.clone())
    }

    /// The argument of `-e`.
    pub fn events(&self, list: &str) {
        match self.catalog().parse(list) {
            Ok(events) => assert!((1..=MAX_EVENTS).contains(&events.len())),
            Err(error) => check_message(&error),
        }
    }

    /// The formulas of the metrics `a`, `b` and `c`, between semicolons.
    pub fn metrics(&self, formulas: &str) {
        let formulas = ["a", "b", "c"].into_iter().zip(formulas.split(';'));
        let request = metric::Request {
            formulas: (formulas.map(|(name, formula)| format!("{name}={formula}"))).collect(),
            ..Default::default()
        };
        let mut plan = Plan::default();
        match request.plan(&mut plan, &self.catalog()) {
            Ok(metrics) => {
                let counts = (0..plan.events.len() as u64).map(|n| Some(Count::scaled(n, 1, 1)));
                let counts: Vec<_> = counts.collect();
                let values = metrics.named(&counts, Duration::from_secs(1));
                assert!(values.filter_map(|value| value.number).all(f64::is_finite));
            }
            Err(error) => check_message(&error),
        }
    }

    /// The contents of a PMU's files, between NUL bytes.
    pub fn sysfs(&self, contents: &[u8]) {
        let usual = [
            ("format/term", "config:0-7"),
            ("events/alias", "term=1"),
            ("events/alias.scale", "1"),
            ("events/alias.unit", ""),
            ("cpumask", "0"),
            ("type", "30"),
        ];
        let mut contents = contents.split(|&byte| byte == 0);
        for (file, usual) in usual {
            self.write("fuzzed", file, contents.next().unwrap_or(usual.as_bytes()));
        }
        let catalog = self.catalog();
        for list in ["fuzzed/term=1/", "fuzzed/alias/", "fuzzed/alias,term=0x8f/"] {
            match catalog.parse(list) {
                Ok(events) => assert!(events.iter().all(|event| event.scale.is_finite())),
                Err(error) => check_message(&error),
            }
        }
    }
}

/// A message may quote its input, but stays short and cannot steer a terminal.
fn check_message(error: &Error) {
    let message = error.to_string();
    assert!(
        (1..2000).contains(&message.len()),
        "{} bytes",
        message.len()
    );
    assert!(
        message.chars().all(|c| c == '\n' || !c.is_control()),
        "{message:?}"
    );
}

/// The lists of `-C`, `-p` and `--for-each-cgroup`.
pub fn cpu_list(list: &str) {
    match list.parse::<CpuSet>() {
        Ok(cpus) => {
            assert!(cpus.iter().all(|cpu| cpu < MAX_CPUS));
            let spelled_out: String = cpus.iter().map(|cpu| format!("{cpu},")).collect();
            assert_eq!(spelled_out.parse::<CpuSet>().unwrap(), cpus);
        }
        Err(error) => check_message(&error),
    }
    assert!(lists::ids("-p", list).iter().flatten().all(|&id| id > 0));
    assert!(!lists::cgroup_names(list.as_ref()).is_empty());
}

/// A line on the channel of `--control`. Blanks around it change nothing.
pub fn control_command(line: &[u8]) {
    let padded = [b" ", line, b"\r"].concat();
    assert_eq!(
        control::Command::parse(line),
        control::Command::parse(&padded)
    );
}

/// A cgroup's path. Whatever it names is the cgroup itself or one above it.
pub fn container_path(bytes: &[u8]) {
    let identity = Identity::of_path(&Name::from(bytes));
    assert!(bytes.starts_with(identity.cgroup.as_bytes()));
    if identity.kind == Kind::Container {
        // Ids become parts of file names.
        let id = identity.id.text();
        assert!(!id.contains('/') && !id.starts_with('.'));
        assert!(id.starts_with(short_id(&id)));
    }
}
