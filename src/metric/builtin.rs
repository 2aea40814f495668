//! The named metrics that need no vendor's tables.

use super::definition::{Definition, Origin};
use crate::event::Catalog;

/// Name, formula, factor and unit, when it is worrying, and description.
type GenericMetric = (
    &'static str,
    &'static str,
    &'static str,
    &'static str,
    &'static str,
);

/// `CLOCK` stands for the CPU time of the target, in nanoseconds.
#[rustfmt::skip]
const GENERIC: &[GenericMetric] = &[
    ("CPUs_utilized", "CLOCK / 1e9 / duration_time", "1CPUs", "", "How many CPUs were busy on average"),
    ("cs_per_second", r"context\-switches * 1e9 / CLOCK", "1cs/sec", "", "Context switches per second of CPU time"),
    ("migrations_per_second", r"cpu\-migrations * 1e9 / CLOCK", "1migrations/sec", "", "Moves to another CPU per second of CPU time"),
    ("page_faults_per_second", r"page\-faults * 1e9 / CLOCK", "1faults/sec", "", "Page faults per second of CPU time"),
    ("insn_per_cycle", "instructions / cycles", "1instructions", "< 1", "Instructions completed in each cycle"),
    ("cycles_frequency", "cycles / CLOCK", "1GHz", "", "The clock rate while running"),
    ("branch_frequency", "branches * 1e3 / CLOCK", "1M/sec", "", "Branches per second of CPU time"),
    ("branch_miss_rate", r"branch\-misses / branches", "100%", "> 0.05", "The share of branches that were mispredicted"),
    (
        "stalled_cycles_per_instruction",
        "(FRONT if has_event(FRONT) > has_event(BACK) else BACK if has_event(BACK) > has_event(FRONT) else max(FRONT, BACK)) / instructions",
        "", "", "Cycles without progress for each instruction",
    ),
    ("frontend_cycles_idle", "FRONT / cycles", "", "> 0.1", "The share of cycles spent waiting for instructions"),
    ("backend_cycles_idle", "BACK / cycles", "", "> 0.2", "The share of cycles spent waiting for data or execution units"),
    ("l1d_miss_rate", r"L1\-dcache\-load\-misses / L1\-dcache\-loads", "100%", "> 0.05", "The share of loads that missed the first data cache"),
    ("l1i_miss_rate", r"L1\-icache\-load\-misses / L1\-icache\-loads", "100%", "> 0.05", "The share of fetches that missed the first instruction cache"),
    ("llc_miss_rate", r"LLC\-load\-misses / LLC\-loads", "100%", "> 0.05", "The share of last-level cache loads that missed"),
    ("dtlb_miss_rate", r"dTLB\-load\-misses / dTLB\-loads", "100%", "> 0.05", "The share of loads that missed the data TLB"),
    ("itlb_miss_rate", r"iTLB\-load\-misses / iTLB\-loads", "100%", "> 0.05", "The share of fetches that missed the instruction TLB"),
    ("l1_prefetch_miss_rate", r"L1\-dcache\-prefetch\-misses / L1\-dcache\-prefetches", "100%", "> 0.05", "The share of prefetches that missed the first data cache"),
];

/// Intel's cores since Ice Lake and Tremont divide their slots among four events: `SLOTS`.
#[rustfmt::skip]
const TOPDOWN_1: &[GenericMetric] = &[
    ("tma_retiring", r"topdown\-retiring / SLOTS", "100%", "> 0.7", "Pipeline slots that did useful work"),
    ("tma_bad_speculation", r"topdown\-bad\-spec / SLOTS", "100%", "> 0.15", "Pipeline slots spent on work that was thrown away"),
    ("tma_frontend_bound", r"topdown\-fe\-bound / SLOTS", "100%", "> 0.15", "Pipeline slots that waited for instructions"),
    ("tma_backend_bound", r"topdown\-be\-bound / SLOTS", "100%", "> 0.2", "Pipeline slots that waited for data or execution units"),
];

#[rustfmt::skip]
const TOPDOWN_1_BEFORE_ICE_LAKE: [&str; 4] = [
    r"topdown\-slots\-retired / topdown\-total\-slots",
    r"max(topdown\-slots\-issued - topdown\-slots\-retired + topdown\-recovery\-bubbles, 0) / topdown\-total\-slots",
    r"topdown\-fetch\-bubbles / topdown\-total\-slots",
    r"max(1 - (topdown\-slots\-issued + topdown\-recovery\-bubbles + topdown\-fetch\-bubbles) / topdown\-total\-slots, 0)",
];

#[rustfmt::skip]
const TOPDOWN_2: &[GenericMetric] = &[
    ("tma_heavy_operations", r"topdown\-heavy\-ops / SLOTS", "100%", "> 0.1", "Useful slots of instructions with several micro-operations"),
    ("tma_light_operations", r"max(topdown\-retiring - topdown\-heavy\-ops, 0) / SLOTS", "100%", "> 0.6", "Useful slots of simple instructions"),
    ("tma_branch_mispredicts", r"topdown\-br\-mispredict / SLOTS", "100%", "> 0.1", "Slots lost to mispredicted branches"),
    ("tma_machine_clears", r"max(topdown\-bad\-spec - topdown\-br\-mispredict, 0) / SLOTS", "100%", "> 0.1", "Slots lost to other pipeline flushes"),
    ("tma_fetch_latency", r"topdown\-fetch\-lat / SLOTS", "100%", "> 0.1", "Slots in cycles when no instruction arrived"),
    ("tma_fetch_bandwidth", r"max(topdown\-fe\-bound - topdown\-fetch\-lat, 0) / SLOTS", "100%", "> 0.2", "Slots in cycles when too few instructions arrived"),
    ("tma_memory_bound", r"topdown\-mem\-bound / SLOTS", "100%", "> 0.2", "Slots that waited for memory"),
    ("tma_core_bound", r"max(topdown\-be\-bound - topdown\-mem\-bound, 0) / SLOTS", "100%", "> 0.1", "Slots that waited for execution units"),
];

#[rustfmt::skip]
const TRANSACTIONS: &[GenericMetric] = &[
    ("tsx_transactional_cycles", r"cycles\-t / cycles", "100%", "", "The share of cycles inside a transaction"),
    ("tsx_aborted_cycles", r"max(cycles\-t - cycles\-ct, 0) / cycles", "100%", "", "The share of cycles in transactions that were aborted"),
    ("tsx_cycles_per_transaction", r"cycles\-t / tx\-start", "1cycles / transaction", "", "The mean length of a transaction"),
    ("tsx_cycles_per_elision", r"cycles\-t / el\-start if has_event(el\-start) else NaN", "1cycles / elision", "", "The mean length of an elided lock"),
];

const SHORTHANDS: [(&str, &str); 4] = [
    ("CLOCK", r"(cpu\-clock if #target_cpu else task\-clock)"),
    (
        "SLOTS",
        r"(topdown\-retiring + topdown\-bad\-spec + topdown\-fe\-bound + topdown\-be\-bound)",
    ),
    ("FRONT", r"stalled\-cycles\-frontend"),
    ("BACK", r"stalled\-cycles\-backend"),
];

fn define(&(name, formula, scale_unit, limit, description): &GenericMetric) -> Definition {
    let expand = |formula: String, (short, long)| formula.replace(short, long);
    Definition {
        name: name.to_owned(),
        formula: SHORTHANDS.into_iter().fold(formula.to_owned(), expand),
        description: description.to_owned(),
        scale_unit: (!scale_unit.is_empty()).then(|| scale_unit.to_owned()),
        threshold: (!limit.is_empty()).then(|| format!("{name} {limit}")),
        origin: Origin::Generic,
        ..Definition::default()
    }
}

/// The metrics that newer versions of perf have on every CPU.
pub(super) fn generic() -> Vec<Definition> {
    GENERIC.iter().map(define).collect()
}

/// The metrics for which sysfs lists the events. Each is in one group.
pub(super) fn from_sysfs(catalog: &Catalog) -> Vec<Definition> {
    let mut all = topdown_level_1(catalog);
    all.extend(where_listed(
        catalog,
        "topdown-heavy-ops",
        "TopdownL2",
        TOPDOWN_2,
    ));
    all.extend(where_listed(
        catalog,
        "cycles-t",
        "transaction",
        TRANSACTIONS,
    ));
    all
}

pub(super) fn topdown_level_1(catalog: &Catalog) -> Vec<Definition> {
    let newer = where_listed(catalog, "topdown-retiring", "TopdownL1", TOPDOWN_1);
    if !newer.is_empty() {
        return newer;
    }
    let mut older = where_listed(catalog, "topdown-recovery-bubbles", "TopdownL1", TOPDOWN_1);
    // With SMT, some of the older events count for both threads of a core and some for one.
    if !older.is_empty() && super::constants::smt_is_on(catalog.sysfs()) {
        return Vec::new();
    }
    for (metric, formula) in older
        .iter_mut()
        .zip(TOPDOWN_1_BEFORE_ICE_LAKE.iter().cycle())
    {
        metric.formula = (*formula).to_owned();
    }
    older
}

/// Defines `entries` for each of Intel's core PMUs that lists `event`.
fn where_listed(
    catalog: &Catalog,
    event: &str,
    group: &str,
    entries: &[GenericMetric],
) -> Vec<Definition> {
    let for_pmu = |pmu: &'static str| {
        entries.iter().map(move |entry| Definition {
            groups: vec![group.to_owned()],
            core_pmu: (pmu != "cpu").then(|| pmu.to_owned()),
            origin: Origin::Sysfs,
            ..define(entry)
        })
    };
    pmus_listing(catalog, event).flat_map(for_pmu).collect()
}

/// The x86 core PMUs whose sysfs directory lists `event`. A recording stands in for sysfs.
pub(super) fn pmus_listing(catalog: &Catalog, event: &str) -> impl Iterator<Item = &'static str> {
    let devices = catalog.sysfs().join("bus/event_source/devices");
    let lists_it = move |pmu: &&str| {
        devices.join(pmu).join("events").join(event).exists()
            || catalog.has_recorded(&format!("{pmu}/{event}/"))
    };
    let listing = ["cpu", "cpu_core", "cpu_atom"].into_iter().filter(lists_it);
    listing.chain(catalog.has_recorded(event).then_some("cpu"))
}
