//! The `#constants` of formulas. Each is read from the host only when a formula uses it.

use std::collections::BTreeMap;
use std::path::Path;

use rustc_hash::FxHashSet;

use crate::host::cpus::CpuSet;
use crate::host::read_value;
use crate::model::error::{Error, ErrorKind, Result};
use crate::model::plan::Target;

#[rustfmt::skip]
const NAMES: [&str; 11] = [
    "num_cpus", "num_cpus_online", "num_cores", "num_dies", "num_packages", "smt_on", "core_wide",
    "target_cpu", "has_pmem", "slots", "system_tsc_freq",
];

/// Each constant that this machine has a value for.
pub(crate) fn known_constants(sysfs: &Path, target: &Target) -> BTreeMap<String, f64> {
    let value = |name| read(name, sysfs, target).ok().filter(|n| n.is_finite());
    let known = NAMES.map(|name| Some((name.to_owned(), value(name)?)));
    known.into_iter().flatten().collect()
}

/// The value of `#name` among those that a recording has kept; NaN if its machine did not say.
pub(super) fn recorded(name: &str, known: &BTreeMap<String, f64>) -> Result<f64> {
    let own = NAMES.iter().find(|own| own.eq_ignore_ascii_case(name));
    let own = own.ok_or_else(|| unknown(name))?;
    Ok(known.get(*own).copied().unwrap_or(f64::NAN))
}

fn unknown(name: &str) -> Error {
    let [others @ .., last] = NAMES;
    let others = others.join(", #");
    let message = format!("there is no constant #{name:.40}; there are #{others} and #{last}");
    Error::new(ErrorKind::InvalidInput, message)
}

/// The value of `#name`; NaN if this machine does not say.
pub(super) fn read(name: &str, sysfs: &Path, target: &Target) -> Result<f64> {
    let cpus = sysfs.join("devices/system/cpu");
    let count = |list| Ok(read_cpus(&cpus.join(list))?.iter().len() as f64);
    let packages = || units(&cpus, "core_siblings_list");
    match name.to_ascii_lowercase().as_str() {
        "num_cpus" => count("present"),
        "num_cpus_online" => count("online"),
        "num_cores" => units(&cpus, "thread_siblings_list"),
        "num_dies" => units(&cpus, "die_cpus_list").or_else(|_| packages()),
        "num_packages" => packages(),
        "smt_on" => Ok(smt_is_on(sysfs).into()),
        "core_wide" => covers_whole_cores(&cpus, target).map(f64::from),
        "target_cpu" => Ok(matches!(target, Target::Cpus(_) | Target::Cgroups(_)).into()),
        "has_pmem" => Ok(sysfs.join("firmware/acpi/tables/NFIT").exists().into()),
        "slots" => Ok(slots_per_cycle(sysfs).unwrap_or(f64::NAN)),
        "system_tsc_freq" => Ok(tsc_from_cpuid().or_else(tsc_from_model).unwrap_or(f64::NAN)),
        _ => Err(unknown(name)),
    }
}

pub(super) fn smt_is_on(sysfs: &Path) -> bool {
    read_value(sysfs.join("devices/system/cpu/smt/active")).is_ok_and(|active| active == "1")
}

fn read_cpus(path: &Path) -> Result<CpuSet> {
    read_value(path)?.parse()
}

fn siblings(cpus: &Path, cpu: u32, list: &str) -> Result<CpuSet> {
    read_cpus(&cpus.join(format!("cpu{cpu}/topology/{list}")))
}

/// Into how many sets the topology file `list` divides the online CPUs.
fn units(cpus: &Path, list: &str) -> Result<f64> {
    let (mut seen, mut units) = (FxHashSet::default(), 0.0);
    for cpu in read_cpus(&cpus.join("online"))?.iter() {
        if !seen.contains(&cpu) {
            seen.extend(siblings(cpus, cpu, list)?.iter());
            units += 1.0;
        }
    }
    Ok(units)
}

/// Tasks and cgroups share their cores with others.
fn covers_whole_cores(cpus: &Path, target: &Target) -> Result<bool> {
    let Target::Cpus(Some(chosen)) = target else {
        return Ok(matches!(target, Target::Cpus(None)));
    };
    for cpu in chosen.iter() {
        let core = siblings(cpus, cpu, "thread_siblings_list")?;
        if !core.iter().all(|sibling| chosen.contains(sibling)) {
            return Ok(false);
        }
    }
    Ok(true)
}

/// The width of an Arm core's pipeline.
fn slots_per_cycle(sysfs: &Path) -> Option<f64> {
    let pmus = sysfs.join("bus/event_source/devices").read_dir().ok()?;
    let mut files = pmus.filter_map(|pmu| read_value(pmu.ok()?.path().join("caps/slots")).ok());
    let slots = u32::from_str_radix(files.next()?.trim_start_matches("0x"), 16).ok()?;
    (slots > 0).then_some(slots.into())
}

#[cfg(target_arch = "x86_64")]
fn tsc_from_cpuid() -> Option<f64> {
    use std::arch::x86_64::__cpuid;
    const TSC_LEAF: u32 = 0x15;
    let leaf = (__cpuid(0).eax >= TSC_LEAF).then(|| __cpuid(TSC_LEAF))?;
    let hertz = f64::from(leaf.ecx) * f64::from(leaf.ebx) / f64::from(leaf.eax);
    hertz.is_normal().then_some(hertz)
}

#[cfg(not(target_arch = "x86_64"))]
fn tsc_from_cpuid() -> Option<f64> {
    None
}

/// Older Intel CPUs give it only in their name, as `@ 3.00GHz`.
fn tsc_from_model() -> Option<f64> {
    let cpuinfo = read_value("/proc/cpuinfo").ok()?;
    let model = cpuinfo
        .lines()
        .find(|line| line.starts_with("model name"))?;
    let gigahertz = model.split_once(" @ ")?.1.strip_suffix("GHz")?;
    Some(gigahertz.parse::<f64>().ok()? * 1e9)
}
