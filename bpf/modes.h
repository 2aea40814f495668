/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/*
 * User and system time, from what `cpu.stat` is made of: each task's exact run time, and the ticks
 * that found it in either mode. User space splits the first by the others.
 */
#pragma once

#include "state.h"

static __always_inline bool counts_modes(void)
{
	return WITH_DETAIL && settings.mode_words;
}

/* Takes the times of the task that runs from now on. */
static __always_inline void start_modes(struct cpu_state *cpu, struct task_struct *task, bool typed)
{
	cpu->modes_task = (u64)task;
	cpu->modes[MODE_RUNTIME] = LOAD(typed, task, se.sum_exec_runtime);
	cpu->modes[MODE_USER] = LOAD(typed, task, utime);
	cpu->modes[MODE_SYSTEM] = LOAD(typed, task, stime);
}

/*
 * The same for a task that was not seen to come in. The fair scheduler noted its run time then; for
 * other tasks that note is old, so the open slice bounds it. Its ticks so far cannot be known.
 */
static __noinline int start_modes_late(struct cpu_state *cpu)
{
	struct task_struct *task = current_task();
	u64 slice = bpf_ktime_get_ns() - cpu->baseline[WORD_TIME], noted;

	if ((u64)task == cpu->modes_task)
		return 0;
	start_modes(cpu, task, false);
	noted = BPF_CORE_READ(task, se.prev_sum_exec_runtime);
	cpu->modes[MODE_RUNTIME] = noted + less(cpu->modes[MODE_RUNTIME] - noted, slice);
	return 0;
}

/* Adds the growth of the running task's times to the owner's row. */
static __always_inline void charge_modes(struct cpu_state *cpu, struct task_struct *task, bool typed)
{
	u64 *words, user, system;

	if ((u64)task != cpu->modes_task || !LOAD(typed, task, pid))
		return;
	words = bpf_map_lookup_elem(&rows, &cpu->slot);
	if (!words)
		return;
	words += settings.mode_words;
	add(&words[MODE_RUNTIME], LOAD(typed, task, se.sum_exec_runtime) - cpu->modes[MODE_RUNTIME],
	    settings.atomic_rows);
	user = LOAD(typed, task, utime) - cpu->modes[MODE_USER];
	system = LOAD(typed, task, stime) - cpu->modes[MODE_SYSTEM];
	if (unlikely(user | system)) {
		add(&words[MODE_USER], user, settings.atomic_rows);
		add(&words[MODE_SYSTEM], system, settings.atomic_rows);
	}
}

/* For a cut that is no switch. */
static __noinline int cut_modes(struct cpu_state *cpu)
{
	charge_modes(cpu, current_task(), false);
	start_modes(cpu, current_task(), false);
	return 0;
}
