//! What every kind of owner needs: counters on each CPU, the loaded programs, and their rows.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::cpus::Cpus;
use super::layout::{Access, Extras, Layout, derived, mode_of};
use super::load_spec::LoadSpec;
use super::object::{FLUSH, LockedMemoryAllowance, Object, Shape};
use super::overhead::{SWITCH_COST, with_cap};
use super::row_sums::RowSums;
use super::row_table::{LOCAL_ROWS, RowTable};
use super::share::SharedCounters;
use super::waits::{self, WaitMaps};
use crate::count::open::Unit;
use crate::count::totals::Totals;
use crate::host::cpus::CpuSet;
use crate::host::hotplug::CpuChange;
use crate::model::error::{Error, Result};
use crate::model::loss::Losses;
use crate::model::plan::{MaxOverhead, Plan};
use crate::model::snapshot::HookCost;
use crate::sys::bpf::types::{limit, loss, owner_kind, settings, wait_detail};
use crate::sys::bpf::{MappedWords, ProgramFacts};
use crate::sys::perf::{Counter, Site, Start};

/// Follows a cgroup's moved task on its own CPU. Loaded if some counter can be read only there.
pub(super) const IPI_HOOK: &str = "ktally_ipi";

pub(super) struct LoadedPrograms {
    pub object: Object,
    pub sums: RowSums,
    pub cpus: Cpus,
    /// Declared after the object, so that the hooks are off before its counters stop.
    _shared: SharedCounters,
    waits: Option<WaitMaps>,
    losses: MappedWords,
    vital: Vec<&'static str>,
    /// The kernel's losses that have been added to the totals.
    reported: Losses,
}

impl LoadedPrograms {
    /// Loads the programs and gives each CPU its counters. The owner's hooks are not attached yet.
    pub fn load(
        plan: &Plan,
        units: &[Unit],
        mut spec: LoadSpec,
        totals: &mut Totals,
    ) -> Result<Self> {
        let (possible, online) = (CpuSet::possible()?, CpuSet::online()?);
        let wanted = |cpu: &u32| plan.target.cpus().is_none_or(|cpus| cpus.contains(*cpu));
        let cpus: CpuSet = possible.iter().filter(wanted).collect();
        let online: CpuSet = online.iter().filter(wanted).collect();
        let cpu_slots = possible.iter().next_back().map_or(1, |last| last + 1);

        let owner = owner_kind(spec.settings.owner);
        let hooks_switches = [owner_kind::OWNER_CGROUP, owner_kind::OWNER_TASK].contains(&owner);
        let detail = wait_detail(spec.settings.waits);
        let extras = Extras {
            hooks_switches,
            capped: plan.max_overhead.is_some(),
            wait_words: waits::row_words(detail),
        };
        let (layout, _probes) = lay_out(units, &online, extras, totals)?;
        waits::extend_spec(&mut spec, layout.wait_words.start, cpu_slots);
        spec.value_bytes
            .push(("rows", layout.row_words() as u32 * 8));
        let table = RowTable::new(&cpus, &online, spec.rows, layout.row_words(), |cpu| {
            totals.cpu_to_row.of(cpu)
        });

        let _allowance = LockedMemoryAllowance::take();
        let mut shared = SharedCounters::obtain(&layout, &online, cpu_slots)?;
        let mut shape = Shape {
            settings: settings {
                memory_end: layout.end_of(Access::Memory) as u32,
                untimed_end: layout.end_of(Access::Untimed) as u32,
                shared_end: layout.end_of(Access::Shared) as u32,
                counters: layout.counters() as u32,
                atomic_rows: table.is_shared().into(),
                mode_words: layout.mode_words.unwrap_or(0) as u32,
                cpu_slots,
                adopted: shared.adopted(),
                shared: shared.catalogue(),
                has_user_events: layout.user_events().iter().any(|&bits| bits != 0).into(),
                user_events: layout.user_events(),
                ..with_cap(spec.settings, plan.max_overhead.map(MaxOverhead::share))
            },
            programs: spec.programs,
            entries: spec.entries,
            value_bytes: spec.value_bytes,
            shared: shared.arrays().collect(),
            watched: spec.watched.as_ref(),
        };
        shape.entries.extend([
            ("cpu_states", cpu_slots),
            ("rows", table.slots()),
            ("counters", cpu_slots * layout.counters() as u32),
        ]);
        if owner == owner_kind::OWNER_CGROUP {
            shape.entries.extend([
                ("moves", cpu_slots * limit::MAX_MOVES.0),
                ("exiting_counts", LOCAL_ROWS + table.capacity),
            ]);
            if shape.settings.processes > 0 {
                (shape.entries).push(("process_memos", cpu_slots * limit::PROCESS_MEMOS.0));
            }
            if shape.settings.memory_end < shape.settings.counters {
                shape.programs.push(IPI_HOOK);
            }
        }
        let mut object = Object::load(&shape)?;
        shared.let_others_start();
        object.attach(&[FLUSH])?;

        let mut programs = Self {
            sums: RowSums::new(object.mapped("rows")?, table.clone(), &layout),
            cpus: Cpus::new(&object, layout, table)?,
            waits: WaitMaps::new(&object, detail)?,
            losses: object.mapped("losses")?,
            object,
            _shared: shared,
            vital: spec.vital,
            reported: Losses::default(),
        };
        for cpu in online.iter() {
            programs.cpu_changed(CpuChange { cpu, online: true }, totals)?;
        }
        Ok(programs)
    }

    pub fn is_enabled(&self) -> bool {
        self.cpus.is_enabled()
    }

    /// Call it after the owner's switch hook has been attached.
    pub fn attach_wait_hooks(&mut self) -> Result<()> {
        (self.waits.iter()).try_for_each(|waits| waits.attach(&mut self.object))
    }

    /// Closes every CPU's open slice and waits, sets its flag, and revives CPUs that returned
    /// unannounced. Gives the time to pass to [`LoadedPrograms::drain_waits`].
    pub fn set_enabled(&mut self, enabled: bool, totals: &mut Totals) -> Result<Instant> {
        let (was_enabled, start) = (self.is_enabled(), Instant::now());
        if let Some(waits) = &mut self.waits {
            waits.list_open_waits(&self.cpus);
        }
        let listed = self.waits.is_some().then_some(start);
        for cpu in self.cpus.sweep_and_check(&self.object, enabled, listed)? {
            self.revive(cpu, was_enabled, totals)?;
        }
        Ok(start)
    }

    /// Call it once the rows that the sweep may have met have their lines.
    pub fn drain_waits(&mut self, swept: Instant, totals: &mut Totals) {
        if let Some(waits) = &mut self.waits {
            waits.drain(swept, &self.cpus, &self.sums, totals);
        }
    }

    /// A row that was out of use before this time can be reused; `None` if any can.
    pub fn blame_drained_up_to(&self) -> Option<Instant> {
        self.waits.as_ref()?.drained_up_to()
    }

    /// Interrupts one CPU, which closes its open slice and looks its owner up again.
    pub fn flush(&self, cpu: u32) -> Result<()> {
        self.cpus.refresh(&self.object, cpu)
    }

    pub fn cpu_changed(&mut self, change: CpuChange, totals: &mut Totals) -> Result<()> {
        if change.online {
            self.revive(change.cpu, self.is_enabled(), totals)
        } else {
            self.cpus.left(&self.object, change.cpu)
        }
    }

    fn revive(&mut self, cpu: u32, is_late: bool, totals: &mut Totals) -> Result<()> {
        if self.cpus.equip(&self.object, cpu)? {
            self.sums.add_cpu(cpu, totals);
            (self.waits.iter_mut()).for_each(|waits| waits.add_cpu(cpu, &self.cpus.states));
            totals.losses.late_cpus += u64::from(is_late);
        }
        Ok(())
    }

    pub fn lost(&self, kind: loss) -> u64 {
        self.losses[kind.0 as usize].load(Relaxed)
    }

    /// Adds all rows, and the kernel's losses, to the totals.
    pub fn collect(&mut self, totals: &mut Totals) -> Result<()> {
        self.sums.settle_all(totals);
        let (switches, read_ns) = self.cpus.states.switches_and_read_time();
        totals.hook_cost = HookCost {
            switches: SWITCH_COST.mul_f64(switches as f64),
            hardware_reads: Duration::from_nanos(read_ns),
        };
        let mut losses = Losses {
            failed_reads: self.lost(loss::LOSS_FAILED_READ),
            ring_overflows: self.lost(loss::LOSS_RING_FULL),
            cgroups_without_row: self.lost(loss::LOSS_TOO_DEEP),
            tasks_without_row: self.lost(loss::LOSS_TASKS_FULL),
            skipped_programs: self.lost(loss::LOSS_SKIPPED),
            hidden_switches: self.lost(loss::LOSS_HIDDEN_SWITCH),
            uncertain_moves: self.lost(loss::LOSS_UNCERTAIN_MOVE),
            untimed_waits: self.lost(loss::LOSS_WAITS_FULL),
            processes_without_row: self.lost(loss::LOSS_PROCESSES_FULL),
            ..Losses::default()
        };
        for name in &self.vital {
            let facts = ProgramFacts::of(self.object.program(name));
            let facts = facts.map_err(|cause| Error::os("ask about a BPF program", cause))?;
            losses.skipped_programs += facts.recursion_misses;
        }
        totals.losses += losses.since(self.reported);
        self.reported = losses;
        Ok(())
    }
}

/// Tries each unit on one CPU. Keep the counters that come with the result until the real ones are
/// open: the last close of a tracepoint's counter blocks for tens of milliseconds.
fn lay_out(
    units: &[Unit],
    online: &CpuSet,
    extras: Extras,
    totals: &mut Totals,
) -> Result<(Layout, Vec<Counter>)> {
    let (mut accepted, mut refused, mut probes) = (Vec::new(), Vec::new(), Vec::new());
    for unit in units {
        let is_derived = |perf| derived(perf, extras.hooks_switches).is_some();
        if (unit.members.iter()).all(|member| member.event.perf().is_some_and(is_derived))
            || mode_of(unit).is_some()
        {
            accepted.push(unit.clone());
            continue;
        }
        let mut cpus = online.iter().filter(|&cpu| unit.covers(cpu));
        let settle = |cpu| {
            unit.clone()
                .settle(Site::Cpu(cpu), Start::WhenEnabled, totals)
                .transpose()
        };
        let Some(settled) = cpus.find_map(settle).transpose()? else {
            unit.mark_unsupported(totals);
            refused.push(unit.clone());
            continue;
        };
        refused.extend(settled.refused);
        for (form, counters) in settled.counted {
            accepted.push(form);
            probes.extend(counters);
        }
    }
    Ok((Layout::new(accepted, refused, extras)?, probes))
}
