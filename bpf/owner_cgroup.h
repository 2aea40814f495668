/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* A task belongs to the nearest cgroup that has a row. */
#pragma once

#include "cgroup_tree.h"

static __noinline u32 remember(struct cpu_state *cpu, struct memo *memo, u64 id, u64 place)
{
	u32 *own;

	/* Before the lookup, so that a change during it leaves the memo stale. */
	memo->generation = *(volatile u64 *)&cpu->generation;
	memo->cgroup = id;
	own = bpf_map_lookup_elem(&cgroup_rows, &id);
	memo->slot = slot_of(cpu, own ? *own : nearest_row((u64)parent_of((struct cgroup *)place)));
	return memo->slot;
}

/* Notes a task's cgroup as this CPU's current one, and gives its slot. */
static __always_inline u32 enter_cgroup(struct cpu_state *cpu, int tgid, u64 cgroup, u64 id)
{
	struct memo *memo = &cpu->memo[id % MEMO_ENTRIES];

	cpu->cgroup = id;
	if (tgid == IDLE_TGID) {
		cpu->cgroup = IDLE_CGROUP;
		if (settings.split_idle)
			return slot_of(cpu, ROW_IDLE);
	}
	barrier_var(memo);
	if (likely(memo->cgroup == id && memo->generation == (u32)cpu->generation))
		return memo->slot;
	return remember(cpu, memo, id, cgroup);
}

static __always_inline u32 enter_current_cgroup(struct cpu_state *cpu)
{
	struct task_struct *task = current_task();
	struct cgroup *cgroup = cgroup_of(task, false);
	u32 slot = enter_cgroup(cpu, BPF_CORE_READ(task, tgid), (u64)cgroup, id_of(cgroup, false));

	return slot_of_member(cpu, (u64)task, slot);
}

/* Out of line, like the next, so that a switch inside one cgroup saves no registers. */
static __noinline int change_cgroup(struct cpu_state *cpu, int tgid, u64 cgroup, u64 id)
{
	cpu->in_switch = 1;
	barrier();
	switch_to(cpu, enter_cgroup(cpu, tgid, cgroup, id), tgid);
	barrier();
	cpu->in_switch = 0;
	return 0;
}

/* The task comes first: whoever moves it from then on finds it here. */
static __always_inline int switch_in(struct cpu_state *cpu, struct task_struct *next)
{
	struct cgroup *cgroup;
	u64 id;

	cpu->task = (u64)next;
	cpu->switches++;
	barrier();
	cgroup = cgroup_of(next, true);
	id = id_of(cgroup, true);
	if (id == cpu->cgroup && next->tgid > INIT_TGID)
		return 0;
	return change_cgroup(cpu, next->tgid, (u64)cgroup, id);
}

/* The outgoing task is exiting, has been moved, or was not seen to come in. */
static __noinline int settle_previous(struct cpu_state *cpu, struct task_struct *previous)
{
	if (cpu->enabled) {
		take_moves(cpu);
		if ((u64)previous != cpu->task) {
			begin_lookups(cpu);
			claim_slice(cpu, enter_current_cgroup(cpu));
			end_lookups(cpu);
		}
	}
	/* Last: the above may have given its process a row, which its death has to end. */
	if (previous->flags & PF_EXITING)
		note_exit();
	return 0;
}

static __noinline int unusual_switch(struct cpu_state *cpu, struct task_struct *previous,
				     struct task_struct *next)
{
	settle_previous(cpu, previous);
	return cpu->enabled ? switch_in(cpu, next) : 0;
}

SEC("tp_btf/sched_switch")
int ktally_cgroups(u64 *arguments)
{
	struct task_struct *previous, *next;
	struct cpu_state *cpu = this_cpu();

	if (!cpu)
		return 0;
	previous = (struct task_struct *)arguments[1];
	next = (struct task_struct *)arguments[2];
	if (likely(!(previous->flags & PF_EXITING))) {
		if (likely((u64)previous == cpu->task && !cpu->moves_waiting))
			return switch_in(cpu, next);
		if (!cpu->enabled)
			return 0;
	}
	return unusual_switch(cpu, previous, next);
}

#if WITH_DETAIL
/* The same for a run with waits, processes or modes, in which even a switch inside one cgroup has work to do. */
SEC("tp_btf/sched_switch")
int ktally_detail(u64 *arguments)
{
	struct task_struct *previous = (struct task_struct *)arguments[1], *next;
	struct cpu_state *cpu = this_cpu();
	u32 slot = 0;

	if (!cpu)
		return 0;
	if (unlikely((u64)previous != cpu->task || cpu->moves_waiting || previous->flags & PF_EXITING))
		settle_previous(cpu, previous);
	cpu->in_switch = 1;
	if (cpu->enabled) {
		struct cgroup *cgroup;

		next = (struct task_struct *)arguments[2];
		cpu->task = (u64)next;
		cpu->switches++;
		barrier();
		cgroup = cgroup_of(next, true);
		slot = enter_cgroup(cpu, next->tgid, (u64)cgroup, id_of(cgroup, true));
		if (keeps_processes())
			slot = enter_process(cpu, next, slot);
		if (counts_modes()) {
			charge_modes(cpu, (struct task_struct *)arguments[1], true);
			start_modes(cpu, next, true);
		}
	}
	switch_in_detail(cpu, arguments, slot);
	barrier();
	cpu->in_switch = 0;
	return 0;
}
#endif
