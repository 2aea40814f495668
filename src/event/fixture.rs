//! Made-up machines for tests: a sysfs, a tracefs and tables in a temporary directory.
//!
//! The PMUs have the formats that Linux 6.12 gives them.

use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::catalog::{Catalog, Options};
use crate::host::tracefs::Tracefs;

const INTEL_FORMATS: &str = "event=config:0-7 umask=config:8-15 edge=config:18 pc=config:19 \
    any=config:21 inv=config:23 cmask=config:24-31 offcore_rsp=config1:0-63 ldlat=config1:0-15 \
    frontend=config1:0-23";
const INTEL_EVENTS: &str = "cpu-cycles=event=0x3c instructions=event=0xc0 \
    branch-instructions=event=0xc4 branch-misses=event=0xc5";
const TOPDOWN_EVENTS: &str = "slots=event=0x00,umask=0x4 topdown-retiring=event=0x00,umask=0x80 \
    topdown-bad-spec=event=0x00,umask=0x81 topdown-fe-bound=event=0x00,umask=0x82 \
    topdown-be-bound=event=0x00,umask=0x83";
const UNCORE_FORMATS: &str =
    "event=config:0-7 umask=config:8-15,32-63 edge=config:18 inv=config:23 thresh=config:24-31";

#[derive(Debug)]
pub(crate) struct Machine {
    root: TempDir,
    cpu_id: String,
}

impl Machine {
    /// A machine of four CPUs without hardware counters.
    pub fn new(cpu_id: &str) -> Self {
        let root = tempfile::tempdir().unwrap();
        let cpu_id = cpu_id.to_owned();
        let machine = Self { root, cpu_id };
        for list in ["online", "possible", "present"] {
            machine.write(&format!("sys/devices/system/cpu/{list}"), "0-3\n");
        }
        for (name, id) in [("sched/sched_switch", "301"), ("sched/sched_waking", "302")] {
            machine.write(&format!("tracing/events/{name}/id"), id);
        }
        machine.write("tables/mapfile.csv", "");
        machine
            .pmu("software", 1, "", "")
            .pmu("tracepoint", 2, "", "")
    }

    /// A two-socket server with top-down counters, memory controllers and an energy meter.
    pub fn intel() -> Self {
        let events = format!("{INTEL_EVENTS} {TOPDOWN_EVENTS}");
        let mut machine = Self::new("GenuineIntel-6-8F-8").pmu("cpu", 4, INTEL_FORMATS, &events);
        let reads = "cas_count_read=event=0x05,umask=0xcf \
                     cas_count_read.scale=6.103515625e-5 cas_count_read.unit=MiB";
        for number in [0, 1, 10] {
            let name = format!("uncore_imc_{number}");
            machine = machine.uncore(&name, 110 + number, UNCORE_FORMATS, reads);
        }
        let energy = "energy-pkg=event=0x02 energy-pkg.per-pkg=1 level=event=3 level.snapshot=1";
        machine
            .uncore("uncore_imc_free_running_0", 130, UNCORE_FORMATS, "")
            .uncore("power", 131, "event=config:0-7", energy)
    }

    /// Two performance cores and two efficiency cores.
    pub fn hybrid() -> Self {
        let events = format!("{INTEL_EVENTS} {TOPDOWN_EVENTS}");
        let atom_events = format!("{INTEL_EVENTS} topdown-retiring=event=0xc2,umask=0x0");
        Self::new("GenuineIntel-6-97-2")
            .pmu("cpu_core", 4, INTEL_FORMATS, &events)
            .pmu_file("cpu_core", "cpus", "0-1")
            .pmu("cpu_atom", 108, INTEL_FORMATS, &atom_events)
            .pmu_file("cpu_atom", "cpus", "2-3")
    }

    pub fn amd() -> Self {
        let formats = "event=config:0-7,32-35 umask=config:8-15 edge=config:18 inv=config:23 \
                       cmask=config:24-31";
        let events = "cpu-cycles=event=0x76 instructions=event=0xc0 branch-instructions=event=0xc2 \
                      branch-misses=event=0xc3 stalled-cycles-frontend=event=0xa9";
        let l3 = "event=config:0-7 umask=config:8-15 coreid=config:42-44 enallslices=config:46 \
                  enallcores=config:47 sliceid=config:48-50 threadmask=config:56-57";
        let fabric = "event=config:0-7,32-37 umask=config:8-15,24-27";
        Self::new("AuthenticAMD-25-11-1")
            .pmu("cpu", 4, formats, events)
            .uncore("amd_l3", 110, l3, "")
            .uncore("amd_df", 111, fabric, "")
            .uncore("amd_umc_0", 112, "event=config:0-7 rdwrmask=config:8-9", "")
    }

    /// A Neoverse N1 whose PMU lists no event for retired branches.
    pub fn arm() -> Self {
        let events = "cpu_cycles=event=0x0011 inst_retired=event=0x0008 br_mis_pred=event=0x0010";
        Self::new("0x00000000413fd0c1")
            .pmu(
                "armv8_pmuv3_0",
                108,
                "event=config:0-15 long=config1:0",
                events,
            )
            .pmu_file("armv8_pmuv3_0", "cpus", "0-3")
    }

    /// The machine that a file of `ktally check --report` describes.
    pub fn from_report(json: &str) -> Self {
        let report: serde_json::Value = json.parse().unwrap();
        let machine = Self::new(report["cpu_id"].as_str().unwrap_or_default());
        for (path, text) in report["sysfs"].as_object().unwrap() {
            // A report is untrusted input.
            assert!(!path.contains(".."), "{path} may lead out of sysfs");
            machine.write(&format!("sys/{path}"), text.as_str().unwrap());
        }
        machine
    }

    /// Adds a PMU. `formats` and `events` are lists of `FILE=CONTENTS`.
    pub fn pmu(mut self, name: &str, type_: u32, formats: &str, events: &str) -> Self {
        for (directory, files) in [("format", formats), ("events", events)] {
            for (file, contents) in files.split_whitespace().filter_map(|f| f.split_once('=')) {
                self = self.pmu_file(name, &format!("{directory}/{file}"), contents);
            }
        }
        self.pmu_file(name, "type", &type_.to_string())
    }

    pub fn uncore(self, name: &str, type_: u32, formats: &str, events: &str) -> Self {
        self.pmu(name, type_, formats, events)
            .pmu_file(name, "cpumask", "0,2")
    }

    pub fn pmu_file(self, pmu: &str, file: &str, contents: &str) -> Self {
        let path = format!("sys/bus/event_source/devices/{pmu}/{file}");
        self.write(&path, &format!("{contents}\n"));
        self
    }

    /// Writes a file below the machine's directory. Its tables are in `tables/`.
    pub fn write(&self, path: &str, contents: &str) {
        let path = self.path(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, contents).unwrap();
    }

    pub fn path(&self, below: impl AsRef<Path>) -> PathBuf {
        self.root.path().join(below)
    }

    pub fn catalog(&self) -> Catalog {
        self.catalog_with(Options::default())
    }

    pub fn catalog_with(&self, mut options: Options) -> Catalog {
        options.events_dir.get_or_insert(self.path("tables"));
        let mut catalog = Catalog::with_sysfs(options, self.path("sys"));
        catalog.forced_cpu_id = Some(self.cpu_id.clone());
        let tracefs = Tracefs::at(self.path("tracing").to_str().unwrap());
        catalog.tracefs = tracefs.unwrap().into();
        catalog
    }
}
