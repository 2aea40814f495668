//! The event names that every machine understands.

use perf_event_open_sys::bindings as abi;

use super::spec::strip_hex_prefix;
use crate::model::event::{Encoding, Tool};

/// The names of each hardware event; its index is its config number.
pub(super) const HARDWARE: [&[&str]; 10] = [
    &["cpu-cycles", "cycles"],
    &["instructions"],
    &["cache-references"],
    &["cache-misses"],
    &["branch-instructions", "branches"],
    &["branch-misses"],
    &["bus-cycles"],
    &["stalled-cycles-frontend", "idle-cycles-frontend"],
    &["stalled-cycles-backend", "idle-cycles-backend"],
    &["ref-cycles"],
];

pub(super) const SOFTWARE: [&[&str]; 12] = [
    &["cpu-clock"],
    &["task-clock"],
    &["page-faults", "faults"],
    &["context-switches", "cs"],
    &["cpu-migrations", "migrations"],
    &["minor-faults"],
    &["major-faults"],
    &["alignment-faults"],
    &["emulation-faults"],
    &["dummy"],
    &["bpf-output"],
    &["cgroup-switches"],
];

/// The events that ktally's BPF programs time. They pass for software events, with numbers that the
/// kernel does not have.
pub(super) const WAIT_EVENTS: [(u64, &str, &str); 2] = [
    (
        WAIT_TIME,
        "wait_time",
        "Time runnable but not running, in nanoseconds",
    ),
    (
        THROTTLED_TIME,
        "throttled_time",
        "The part of wait_time that a CPU limit caused, in nanoseconds",
    ),
];
pub(crate) const WAIT_TIME: u64 = 1 << 16;
pub(crate) const THROTTLED_TIME: u64 = WAIT_TIME + 1;

pub(super) const TOOLS: [(Tool, &[&str], &str); 3] = [
    (
        Tool::Duration,
        &["duration_time"],
        "Wall-clock time, in nanoseconds",
    ),
    (
        Tool::User,
        &["user_time", "rusage_user_time", "ru_utime"],
        "CPU time in user mode, in nanoseconds",
    ),
    (
        Tool::System,
        &["system_time", "rusage_system_time", "ru_stime"],
        "CPU time in kernel mode, in nanoseconds",
    ),
];

/// The tool events that tell a fact about the machine or the run. Intel's PMUs have an event that is
/// also called `slots`, so that one is written `tool/slots/`.
pub(super) const CONSTANTS: [(&str, &str); 11] = [
    (
        "core_wide",
        "1 if the run covers every hardware thread of its cores",
    ),
    ("has_pmem", "1 if the machine has persistent memory"),
    ("num_cores", "The number of online cores"),
    ("num_cpus", "The number of CPUs, online or not"),
    ("num_cpus_online", "The number of online CPUs"),
    ("num_dies", "The number of dies with an online CPU"),
    ("num_packages", "The number of packages with an online CPU"),
    (
        SLOTS,
        "How many operations an Arm core can issue in a cycle",
    ),
    ("smt_on", "1 if cores run several hardware threads"),
    (
        "system_tsc_freq",
        "The frequency of the time stamp counter, in hertz",
    ),
    (
        "target_cpu",
        "1 if the run counts CPUs or cgroups, and 0 for tasks",
    ),
];
pub(super) const SLOTS: &str = "slots";

const CACHES: [&[&str]; 7] = [
    &["L1-dcache", "l1-d", "l1d", "L1-data"],
    &["L1-icache", "l1-i", "l1i", "L1-instruction"],
    &["LLC", "L2"],
    &["dTLB", "d-tlb", "Data-TLB"],
    &["iTLB", "i-tlb", "Instruction-TLB"],
    &["branch", "branches", "bpu", "btb", "bpc"],
    &["node"],
];
const OPERATIONS: [&[&str]; 3] = [
    &["load", "loads", "read"],
    &["store", "stores", "write"],
    &[
        "prefetch",
        "prefetches",
        "speculative-read",
        "speculative-load",
    ],
];
const RESULTS: [&[&str]; 2] = [&["refs", "Reference", "ops", "access"], &["misses", "miss"]];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Builtin {
    Hardware(u64),
    Software(u64),
    Cache(u64),
    Raw(u64),
    Tool(Tool),
    Wait(u64),
}

/// Looks `name` up in any letter case.
pub(super) fn find(name: &str) -> Option<Builtin> {
    let is_named = |names: &[&str]| names.iter().any(|known| known.eq_ignore_ascii_case(name));
    let position = |table: &[&[&str]]| (0..).zip(table).find(|(_, n)| is_named(n)).map(|e| e.0);
    let wait = || {
        WAIT_EVENTS
            .iter()
            .find(|(_, own, _)| own.eq_ignore_ascii_case(name))
    };
    position(&HARDWARE)
        .map(Builtin::Hardware)
        .or_else(|| position(&SOFTWARE).map(Builtin::Software))
        .or_else(|| {
            tool(name)
                .filter(|&tool| tool != Tool::Constant(SLOTS))
                .map(Builtin::Tool)
        })
        .or_else(|| wait().map(|(config, ..)| Builtin::Wait(*config)))
        .or_else(|| cache(name).map(Builtin::Cache))
        .or_else(|| raw(name).map(Builtin::Raw))
}

/// Looks `name` up among the tool events alone.
pub(super) fn tool(name: &str) -> Option<Tool> {
    let times =
        (TOOLS.iter()).flat_map(|&(tool, names, _)| names.iter().map(move |&name| (tool, name)));
    let mut all = times.chain(CONSTANTS.map(|(name, _)| (Tool::Constant(name), name)));
    Some(all.find(|(_, own)| own.eq_ignore_ascii_case(name))?.0)
}

/// Whether this is `cpu-clock` or `task-clock`.
pub(super) fn is_clock(encoding: &Encoding) -> bool {
    encoding.type_ == abi::PERF_TYPE_SOFTWARE
        && encoding.config[0] <= abi::PERF_COUNT_SW_TASK_CLOCK.into()
}

/// Every name that is worth suggesting.
pub(super) fn names() -> impl Iterator<Item = String> {
    let tools = TOOLS.into_iter().map(|(_, names, _)| names);
    let fixed = HARDWARE.into_iter().chain(SOFTWARE).chain(tools).flatten();
    let fixed = fixed.copied().chain(WAIT_EVENTS.map(|(_, name, _)| name));
    let constants = CONSTANTS.iter().map(|&(name, _)| name);
    let fixed = fixed.chain(constants.filter(|&name| name != SLOTS));
    fixed.map(str::to_owned).chain(cache_names())
}

/// The usual spelling of each cache event.
pub(super) fn cache_names() -> impl Iterator<Item = String> {
    CACHES.iter().flat_map(|&cache| {
        let operations = OPERATIONS
            .iter()
            .filter(move |operation| can_do(cache, operation));
        operations.flat_map(move |operation| {
            [
                format!("{}-{}", cache[0], operation[1]),
                format!("{}-{}-misses", cache[0], operation[0]),
            ]
        })
    })
}

fn can_do(cache: &[&str], operation: &[&str]) -> bool {
    match cache[0] {
        "L1-icache" => operation[0] != "store",
        "iTLB" | "branch" => operation[0] == "load",
        _ => true,
    }
}

fn raw(name: &str) -> Option<u64> {
    let digits = name.strip_prefix(['r', 'R'])?;
    u64::from_str_radix(strip_hex_prefix(digits).unwrap_or(digits), 16).ok()
}

/// `CACHE[-OPERATION][-RESULT]`, the last two in either order.
fn cache(name: &str) -> Option<u64> {
    let (cache, mut rest) = take_word(&CACHES, name)?;
    let (mut operation, mut result) = (None, None);
    while let Some(tail) = rest.strip_prefix('-') {
        let (slot, (index, after)) = match take_word(&OPERATIONS, tail) {
            Some(found) => (&mut operation, found),
            None => (&mut result, take_word(&RESULTS, tail)?),
        };
        if slot.replace(index).is_some() {
            return None;
        }
        rest = after;
    }
    let operation = operation.unwrap_or(0);
    can_do(CACHES[cache], OPERATIONS[operation])
        .then_some((cache | operation << 8 | result.unwrap_or(0) << 16) as u64)
}

/// The row of `table` that has a word with which `text` starts, and what follows the word.
fn take_word<'a>(table: &[&[&str]], text: &'a str) -> Option<(usize, &'a str)> {
    table.iter().enumerate().find_map(|(index, words)| {
        words.iter().find_map(|word| {
            let (start, rest) = text.split_at_checked(word.len())?;
            let is_whole = rest.is_empty() || rest.starts_with('-');
            (is_whole && start.eq_ignore_ascii_case(word)).then_some((index, rest))
        })
    })
}
