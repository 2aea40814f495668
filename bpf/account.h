/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* Closing a CPU's open slice, and charging it to the owner's row. */
#pragma once

#include "hardware.h"
#include "modes.h"
#include "waits.h"

/* Reads the untimed counters from number `i` on, with a helper that works only on their own CPU. */
static __always_inline void charge_untimed(struct cpu_state *cpu, u64 *row, u64 i)
{
	for (u64 end = settings.untimed_end; i < end; i++) {
		u64 count = bpf_perf_event_read(&counters, cpu->counter_base + (u32)i);

		if (count >= (u64)-MAX_ERRNO)
			read_failed(count);
		else
			charge(&row[WORD_COUNTERS + i], &cpu->counter[i].count, count, settings.atomic_rows);
	}
}

/*
 * Closes the open slice and makes `next` the owner. Nothing else may cut on this CPU meanwhile:
 * call it with interrupts off, or between `begin_cut` and `end_cut`. Without `now`, it reads the clock.
 */
static __always_inline void cut_at(struct cpu_state *cpu, u32 next, bool to_idle, bool hot, const u64 *now)
{
	u64 *row = bpf_map_lookup_elem(&rows, &cpu->slot);
	struct counter_state *counter = cpu->counter;
	u64 *baseline = cpu->baseline, *word, loaded;
	u32 type = settings.perf_event_type;
	bool atomic = settings.atomic_rows;

	if (!row)
		return;
	charge(&row[WORD_TIME], &baseline[WORD_TIME], now ? *now : bpf_ktime_get_ns(), atomic);
	charge(&row[WORD_SWITCHES], &baseline[WORD_SWITCHES], cpu->switches, atomic);
	word = &row[WORD_COUNTERS];
	loaded = hot && type ? settings.memory_end : 0;
	for (u64 left = loaded; left; left--, word++, counter++)
		charge(word, &counter->count, load_count(counter->event, type), atomic);
	if (loaded < settings.untimed_end) {
		charge_untimed(cpu, row, loaded);
		word = &row[WORD_COUNTERS + settings.untimed_end];
		counter = &cpu->counter[settings.untimed_end];
	}
	if (WITH_HARDWARE && hot && settings.steady_counters ? !try_steady_cut(cpu, counter, word, type, to_idle) : has_timed_counters())
		cut_hardware(cpu, row, baseline[WORD_TIME], next, to_idle);
	/* Last: user space may reuse the old row as soon as it sees this. */
	barrier();
	cpu->slot = next;
}

/* Whatever changes the owner calls this first, in a run that may have waits. */
static __always_inline void note_cut(struct cpu_state *cpu, u32 next, u64 now)
{
	u32 waits = wait_detail();

	if (waits >= WAITS_CAUSES && next != cpu->slot)
		remember_owner(cpu, now);
	if (waits == WAITS_INTERFERENCE && waits_of(cpu)->sibling)
		note_overlap(cpu, now);
}

static __always_inline void cut(struct cpu_state *cpu, u32 next, bool to_idle, bool hot)
{
	cut_at(cpu, next, to_idle, hot, 0);
}

/* One copy for a program that cuts in several places, off the switch path. */
static __noinline int cold_cut(struct cpu_state *cpu, u32 next)
{
	u64 now = bpf_ktime_get_ns();

	note_cut(cpu, next, now);
	if (counts_modes())
		cut_modes(cpu);
	cut_at(cpu, next, false, false, &now);
	return 0;
}

static __always_inline void hand_over(struct cpu_state *cpu, u32 next, bool hot)
{
	if (next == cpu->slot)
		return;
	if (hot)
		cut(cpu, next, false, true);
	else
		cold_cut(cpu, next);
}

static __always_inline bool is_init(u64 task)
{
	return BPF_CORE_READ((struct task_struct *)task, tgid) == INIT_TGID;
}

/* Reports that the current task was not seen to come in, and that its slice cannot be put right. */
static __always_inline void lose_switch(struct cpu_state *cpu)
{
	lose(is_init(cpu->task) ? LOSS_HIDDEN_SWITCH : LOSS_SKIPPED);
}

/*
 * Some sandboxes' kernels report no switch away from init, their supervisor, so a task can be found
 * running that was not seen to come in. If the open slice began when init came in, it holds only
 * init's work and this task's, and the task takes it, as it would an interrupt's.
 */
static __always_inline void claim_slice(struct cpu_state *cpu, u32 slot)
{
	struct task_struct *task = current_task();
	bool was_moved = cpu->moved_unseen == (u64)BPF_CORE_READ(task, group_leader);

	cpu->moved_unseen = 0;
	note_unseen_switch(cpu, slot);
	if (counts_modes())
		start_modes_late(cpu);
	if (!was_moved && is_init(cpu->task) && cpu->switches == cpu->baseline[WORD_SWITCHES])
		cpu->slot = slot;
	else if (was_moved || cpu->slot != slot)
		lose_switch(cpu);
}

/* A slice always begins when init comes in, for the sake of `claim_slice`, and when reads are owed. */
static __always_inline bool needs_cut(struct cpu_state *cpu, u32 slot, int tgid)
{
	/* Since Linux 7.0, with the JIT compiler off, nothing keeps a cut from being preempted. */
	if (!has_kernel_functions() && cpu->busy)
		lose(LOSS_SKIPPED);
	return slot != cpu->slot || tgid == INIT_TGID ||
	       (WITH_HARDWARE && settings.has_user_events && cpu->slot_before_idle);
}

static __always_inline void switch_to(struct cpu_state *cpu, u32 slot, int tgid)
{
	if (needs_cut(cpu, slot, tgid))
		cut(cpu, slot, tgid == IDLE_TGID, true);
}

/* The same in a run that may have waits, given the tracepoint's arguments. The CPU need not be enabled. */
static __always_inline void switch_in_detail(struct cpu_state *cpu, u64 *arguments, u32 slot)
{
	u64 now = bpf_ktime_get_ns();
	int tgid;

	if (wait_detail())
		note_switch(cpu, arguments, slot, now);
	tgid = ((struct task_struct *)arguments[2])->tgid;
	if (!cpu->enabled || !needs_cut(cpu, slot, tgid))
		return;
	note_cut(cpu, slot, now);
	cut_at(cpu, slot, tgid == IDLE_TGID, true, &now);
}

/* Hooks are preemptible since Linux 7.0. Before 6.15, a global function may not be called after this. */
static __always_inline bool disables_preemption(void)
{
	return has_kernel_functions() && bpf_core_field_exists(struct bpf_subprog_info, might_sleep);
}

/* For hooks that run with interrupts on. False if it is nested. */
static __always_inline bool begin_cut(struct cpu_state *cpu)
{
	if (cpu->busy)
		return false;
	if (disables_preemption())
		preempt_disable();
	cpu->busy = 1;
	barrier();
	return true;
}

static __always_inline void end_cut(struct cpu_state *cpu)
{
	barrier();
	cpu->busy = 0;
	if (disables_preemption())
		preempt_enable();
}
