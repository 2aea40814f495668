/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* Charges waits that have not ended: when the task is migrated, and at a snapshot. */
#pragma once

#include "owner_cgroup.h"
#include "owner_task.h"

/* So many are charged with interrupts off at a time. */
#define OPEN_WAITS_AT_ONCE 64

/*
 * A flush lacks the run queue's lock, which a migration holds on another CPU. BPF can only add
 * atomically, so both may fail. The wait then stays open, and its total is still right.
 */
static __always_inline bool take_wait_lock(struct wait_state *waits)
{
	__sync_fetch_and_add(&waits->lock, 1);
	if (RELOAD(waits->lock) == 1)
		return true;
	__sync_fetch_and_add(&waits->lock, -1);
	return false;
}

static __always_inline void drop_wait_lock(struct wait_state *waits)
{
	__sync_fetch_and_add(&waits->lock, -1);
}

static __always_inline u32 row_of_waiting(struct task_struct *task)
{
	struct cgroup *cgroup;

	if (settings.owner == OWNER_TASK)
		return row_of_task((u64)task);
	cgroup = cgroup_of(task, false);
	return row_of_member(task, id_of(cgroup, false), nearest_row((u64)cgroup));
}

/* Charges the wait so far of a task on this CPU's queue. */
__noinline int charge_open_wait(u32 number, u64 address)
{
	struct task_struct *task = (struct task_struct *)address;
	struct cpu_state *cpu = cpu_with(WAITS_TOTALS, number);
	struct wait_stamp *stamp = cpu ? find_stamp(address) : 0;
	u64 now, *words;
	u32 slot;

	if (!stamp || !cpu->enabled || !take_wait_lock(waits_of(cpu)))
		return 0;
	begin_lookups(cpu);
	slot = slot_of(cpu, row_of_waiting(task));
	words = wait_words_of(slot);
	now = bpf_ktime_get_ns();
	if (words && stamp->task == address && stamp->cpu == number) {
		stamp->earlier += charge_wait(cpu, stamp, task, words, slot, now, false);
		stamp->since = now;
	}
	end_lookups(cpu);
	drop_wait_lock(waits_of(cpu));
	return 0;
}

#if WITH_DETAIL
/* A task with a stamp is on a queue, whose lock is held here. Its wait so far was on that CPU. */
SEC("raw_tp/sched_migrate_task")
int ktally_migrate(u64 *arguments)
{
	u64 task = arguments[0];
	struct wait_stamp *stamp;
	struct cpu_state *source;

	/* Most migrations place a task that is being woken, and has not begun to wait. */
	if (state_of((struct task_struct *)task, false) == TASK_WAKING)
		return 0;
	stamp = find_stamp(task);
	if (!stamp)
		return 0;
	source = cpu_at(stamp->cpu);
	if (source && source->enabled) {
		charge_open_wait(stamp->cpu, task);
	} else {
		/* A wait on a CPU that is not counted must not pass for one on the next. */
		stamp->since = bpf_ktime_get_ns();
		stamp_queue(stamp, queue_of((struct task_struct *)task, false), false);
	}
	stamp->cpu = (u32)arguments[1];
	return 0;
}
#endif

/* Takes a stamp off the list that user space has made. */
__noinline int charge_listed_wait(void)
{
	struct cpu_state *cpu = cpu_with(WAITS_TOTALS, bpf_get_smp_processor_id());
	struct wait_stamp *stamp = cpu ? stamp_at(waits_of(cpu)->first_open - 1) : 0;
	u64 task;

	if (!stamp)
		return 0;
	waits_of(cpu)->first_open = stamp->next;
	task = stamp->task;
	/* A task that is woken while it runs gets a stamp too. */
	if (task && task != bpf_get_current_task())
		charge_open_wait(bpf_get_smp_processor_id(), task);
	return 0;
}

/* True if none is left. */
static __always_inline bool charge_listed_waits(struct cpu_state *cpu)
{
	struct wait_state *waits = waits_of(cpu);

	_Pragma("nounroll") for (int i = 0; i < OPEN_WAITS_AT_ONCE && RELOAD(waits->first_open); i++)
		charge_listed_wait();
	return !waits->first_open;
}

/* Hands the table of pairs to user space, which listed the open waits `age` ns ago. */
static __always_inline void swap_tables(struct cpu_state *cpu, u64 age)
{
	struct wait_state *waits = waits_of(cpu);

	waits->horizon = cpu->baseline[WORD_TIME] - age;
	waits->table++;
}

static __always_inline void start_counting_waits(struct cpu_state *cpu)
{
	struct wait_state *waits = waits_of(cpu);

	waits->enabled_at = waits->owner_since = waits->overlap_since = cpu->baseline[WORD_TIME];
}
