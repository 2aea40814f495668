//! Puts every combination of settings before this kernel's verifier.

use std::os::fd::AsFd;

use super::cgroups::spec::Detail;
use super::layout::{EXTRA_WORDS, MAX_COUNTERS, TIMED_WORDS};
use super::load_spec::LoadSpec;
use super::loaded::IPI_HOOK;
use super::object::{self, FLUSH, LockedMemoryAllowance, Object, Shape};
use super::overhead::with_cap;
use super::{cgroups, program, tasks, waits};
use crate::host::cpus::MAX_CPUS;
use crate::model::error::{Error, Result};
use crate::sys::bpf::types::{limit, owner_kind, settings, wait_detail, word};

const ALL: u32 = MAX_COUNTERS as u32;
const NO_WAITS: wait_detail = wait_detail::WAITS_NONE;
const SHARED: u32 = limit::MAX_SHARED.0;
/// Where the memory, untimed, shared and all counters end. The first mix has every kind.
const MIXES: [[u32; 4]; 5] = [
    [ALL / 4, ALL / 2, ALL / 2 + SHARED, ALL],
    [ALL, ALL, ALL, ALL],
    [0, ALL, ALL, ALL],
    [0, 0, SHARED, ALL],
    [ALL - SHARED, ALL - SHARED, ALL, ALL],
];
/// Every kind too, for settings that only leave out code of a combination with the most counters.
const FEW: [u32; 4] = [2, 4, 6, 8];

/// Loads each combination without attaching it, and tells `passed` of it.
pub fn verify_all(mut passed: impl FnMut(&str)) -> Result<()> {
    super::refusal::check_requirements()?;
    let _allowance = LockedMemoryAllowance::take();
    let mut check = |name: &str, spec: LoadSpec, atomic: u32, mix: [u32; 4]| {
        let name = format!("{name}, atomic {atomic}, counters {mix:?}");
        let object = load(spec, atomic, mix).map_err(|e| e.within(&name))?;
        passed(&name);
        Ok::<_, Error>(object)
    };
    let of_cgroups = |v1, idle, waits| {
        let all = waits == wait_detail::WAITS_INTERFERENCE;
        let detail = Detail {
            waits,
            modes: all,
            processes: all.into(),
        };
        let mut spec = cgroups::spec::spec(v1, idle, detail, 1024, 1024)?;
        // Any words of the row will do.
        spec.settings.mode_words = all.into();
        spec.programs.push(IPI_HOOK);
        Ok::<_, Error>(spec)
    };
    for (v1, waits) in [
        (false, wait_detail::WAITS_TOTALS),
        (false, wait_detail::WAITS_CAUSES),
        (true, wait_detail::WAITS_INTERFERENCE),
    ] {
        let name = format!("cgroups, v1 {v1}, waits {}", waits.0);
        let mix = if v1 { MIXES[0] } else { FEW };
        check(&name, of_cgroups(v1, true, waits)?, v1.into(), mix)?;
    }
    let of_tasks = tasks::spec(true, true, wait_detail::WAITS_TOTALS, 1).0;
    check("tasks, waits", of_tasks, 0, FEW)?;
    for atomic in [0, 1] {
        for (v1, idle) in [(false, false), (false, true), (true, false), (true, true)] {
            let name = format!("cgroups, v1 {v1}, idle apart {idle}");
            let mix = if v1 && idle { MIXES[0] } else { FEW };
            check(&name, of_cgroups(v1, idle, NO_WAITS)?, atomic, mix)?;
        }
        for command in [false, true] {
            let name = format!("tasks, command {command}");
            check(
                &name,
                tasks::spec(command, true, NO_WAITS, 1).0,
                atomic,
                MIXES[0],
            )?;
        }
    }
    for mix in &MIXES[1..] {
        check("cgroups", of_cgroups(true, true, NO_WAITS)?, 1, *mix)?;
    }
    // These two have local rows alone, which are never shared.
    let cpus = check("CPUs", LoadSpec::new(owner_kind::OWNER_CPU), 0, MIXES[0])?;
    let id = libbpf_rs::Program::id_from_fd(cpus.program(FLUSH));
    let id = id.map_err(|cause| object::refusal("find its own program", cause))?;
    check(
        "BPF program",
        program::Watched::find(id)?.spec(),
        0,
        MIXES[0],
    )
    .map(drop)
}

fn load(
    mut spec: LoadSpec,
    atomic_rows: u32,
    [memory_end, untimed_end, shared_end, counters]: [u32; 4],
) -> Result<Object> {
    let arrays: Result<Vec<_>> = (untimed_end..shared_end)
        .map(|_| object::counter_array(1))
        .collect();
    let (arrays, capped) = (arrays?, atomic_rows == 1);
    let timed = (TIMED_WORDS + EXTRA_WORDS) * (counters - untimed_end) as usize;
    let counts = (word::WORD_COUNTERS.0 + untimed_end) as usize + timed;
    waits::extend_spec(&mut spec, counts, 2);
    let words = counts + waits::row_words(wait_detail(spec.settings.waits));
    spec.value_bytes.push(("rows", words as u32 * 8));
    Object::load(&Shape {
        settings: settings {
            memory_end,
            untimed_end,
            shared_end,
            counters,
            atomic_rows,
            adopted: u32::from(shared_end > untimed_end),
            // The loop over CPUs is slow to verify, and the same in every mix.
            cpu_slots: if memory_end == ALL { MAX_CPUS } else { 2 },
            // Where rows are shared, the hardware counters take every other path too.
            has_user_events: atomic_rows,
            user_events: [0x5555_5555_5555_5555; _],
            ..with_cap(spec.settings, capped.then_some(0.01))
        },
        programs: spec.programs,
        entries: spec.entries,
        value_bytes: spec.value_bytes,
        shared: arrays.iter().map(AsFd::as_fd).collect(),
        watched: spec.watched.as_ref(),
    })
}
