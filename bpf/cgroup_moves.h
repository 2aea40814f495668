/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/*
 * A task can be moved to another cgroup while it runs, and no switch then closes its slice.
 *
 * The hook runs on the CPU of whoever moves the task, and cannot interrupt the task's CPU. It can
 * read the clock and the counts that the kernel keeps in memory, and posts those in a queue. The
 * task's CPU splits its slice at these readings before it does anything else.
 */
#pragma once

#include "processes.h"

/* `MAX_MOVES` for each CPU. User space makes room for the counts. */
MAPPED_ARRAY(moves, sizeof(struct posted_move), 1);

static __always_inline struct posted_move *move_in_queue(u32 cpu_number, u32 position)
{
	u32 place = cpu_number * MAX_MOVES + position % MAX_MOVES;

	return bpf_map_lookup_elem(&moves, &place);
}

/* A cut may have overtaken the reading while it was being posted. */
static __always_inline void charge_up_to(u64 *total, u64 *baseline, u64 reading)
{
	charge(total, baseline, *baseline + less(reading, *baseline), settings.atomic_rows);
}

static __always_inline void split_slice(struct cpu_state *cpu, struct posted_move *move, u32 next)
{
	u64 *row = bpf_map_lookup_elem(&rows, &cpu->slot);
	u64 *baseline = cpu->baseline, *counts = (u64 *)(move + 1);
	u64 i = 0, end = settings.memory_end;

	if (!row)
		return;
	charge_up_to(&row[WORD_TIME], &baseline[WORD_TIME], move->time);
	note_cut(cpu, next, baseline[WORD_TIME]);
	if (counts_modes())
		cut_modes(cpu);
	charge_up_to(&row[WORD_SWITCHES], &baseline[WORD_SWITCHES], cpu->switches);
	for (; i < end; i++)
		charge_up_to(&row[WORD_COUNTERS + i], &cpu->counter[i].count, counts[i]);
	if (end < settings.counters) {
		charge_untimed(cpu, row, end);
		if (has_timed_counters())
			cut_hardware(cpu, row, bpf_ktime_get_ns(), next, false);
		lose(LOSS_UNCERTAIN_MOVE);
	}
	barrier();
	cpu->slot = next;
}

/* Global, so that the verifier checks it once for the whole queue. */
__noinline int take_move(void)
{
	struct cpu_state *cpu = this_cpu();
	struct posted_move *move;
	u64 waiting;

	if (!cpu || !begin_cut(cpu))
		return 0;
	waiting = *(volatile u64 *)&cpu->moves_waiting;
	/* The shift gives 0. It keeps an Arm CPU from loading the move before it has been posted. */
	move = move_in_queue(bpf_get_smp_processor_id(), cpu->moves_taken + (waiting >> 63));
	if (waiting && move) {
		u32 slot = slot_of(cpu, move->row);

		/* Any other task left the CPU as it was moved. */
		if (move->task == cpu->task) {
			cpu->cgroup = move->cgroup;
			if (slot != cpu->slot)
				split_slice(cpu, move, slot);
		}
		cpu->moves_taken++;
		__sync_fetch_and_add(&cpu->moves_waiting, -1);
	}
	end_cut(cpu);
	return 0;
}

static __always_inline void take_moves(struct cpu_state *cpu)
{
	_Pragma("nounroll") for (int i = 0; i < MAX_MOVES && cpu->moves_waiting; i++)
		take_move();
}

static __always_inline void post_move(struct cpu_state *cpu, u32 number, struct posted_move *head)
{
	struct message message = { .kind = MESSAGE_MOVE, .cpu = number };
	struct posted_move *move = move_in_queue(number, cpu->moves_posted);
	u64 *counts = (u64 *)(move + 1), end = settings.memory_end;

	if (!move)
		return;
	if (cpu->moves_waiting >= MAX_MOVES) {
		lose(LOSS_UNCERTAIN_MOVE);
		return;
	}
	*move = *head;
	move->time = bpf_ktime_get_ns();
	for (u64 i = 0; i < end; i++)
		bpf_probe_read_kernel(&counts[i], sizeof(u64),
				      &((struct perf_event *)cpu->counter[i].event)->count);
	/* User space empties the queue. Sending is also the memory barrier that BPF lacks. */
	send(&message, sizeof(message));
	cpu->moves_posted++;
	__sync_fetch_and_add(&cpu->moves_waiting, 1);
}

/* Cuts the slice of the current task, which is now in this cgroup and row. */
static __always_inline void follow_here(struct cpu_state *cpu, u64 cgroup, u32 row)
{
	take_moves(cpu);
	/* On a real-time kernel the cgroup tracepoints leave interrupts on. */
	if (!begin_cut(cpu))
		return;
	if (cpu->enabled) {
		/* Had we not seen this task come in, nothing would say any more where it was. */
		if (cpu->task != bpf_get_current_task())
			lose_switch(cpu);
		cpu->task = bpf_get_current_task();
		cpu->cgroup = cgroup;
		hand_over(cpu, slot_of(cpu, row), false);
	}
	end_cut(cpu);
}

/*
 * Follows the task on one CPU if it is now charged to `row`, and belongs to the process with this
 * leader. Without a leader the cgroup itself has a new row, and any process will do.
 */
__noinline int follow_on(u32 number, u64 leader, u32 row)
{
	bool is_here = number == bpf_get_smp_processor_id();
	struct cpu_state *cpu = cpu_at(number);
	struct posted_move move = {};
	struct task_struct *task;
	struct cgroup *cgroup;

	if (!cpu)
		return 0;
	if (!leader)
		__sync_fetch_and_add(&cpu->generation, 1);
	move.task = *(volatile u64 *)&cpu->task;
	if (!move.task)
		return 0;
	task = is_here ? current_task() : (struct task_struct *)move.task;
	if (leader && leader != (u64)BPF_CORE_READ(task, group_leader)) {
		if (!is_here && is_init(move.task))
			cpu->moved_unseen = leader;
		return 0;
	}
	cgroup = cgroup_of(task, false);
	if (nearest_row((u64)cgroup) != row)
		return 0;
	move.cgroup = id_of(cgroup, false);
	move.row = row_of_member(task, move.cgroup, row);
	if (is_here)
		follow_here(cpu, move.cgroup, move.row);
	else
		post_move(cpu, number, &move);
	return 0;
}

/* The kernel fires all cgroup tracepoints under one lock, so each queue has one writer at a time. */
static __always_inline void follow_everywhere(u64 leader, u32 row)
{
	u32 end = settings.cpu_slots;

	for (u32 number = 0; number < end; number++)
		follow_on(number, leader, row);
}

/* Also attached to `cgroup_transfer_tasks`, with which cgroup v1 empties a cpuset. */
SEC("raw_tp/cgroup_attach_task")
int ktally_move(u64 *arguments)
{
	struct cgroup *destination = (struct cgroup *)arguments[0];
	struct task_struct *task = (struct task_struct *)arguments[2];
	struct cpu_state *cpu = this_cpu();

	if (!cpu || !is_in_our_hierarchy(destination))
		return 0;
	begin_lookups(cpu);
	follow_everywhere((u64)BPF_CORE_READ(task, group_leader), nearest_row((u64)destination));
	end_lookups(cpu);
	return 0;
}

/*
 * Hardware counters can be read only on their own CPU. For the sake of its own cgroup events, the
 * kernel interrupts a running task when it moves it, and this hook on such interrupts cuts there.
 * Remote wake-ups run it too, so only runs with such counters attach it.
 */
SEC("raw_tp/csd_function_entry")
int ktally_ipi(u64 *arguments)
{
	struct cpu_state *cpu = this_cpu();
	struct cgroup *cgroup;
	u64 id;

	if (!cpu || cpu->cgroup == IDLE_CGROUP || cpu->task != bpf_get_current_task())
		return 0;
	cgroup = cgroup_of(current_task(), false);
	id = id_of(cgroup, false);
	if (id == cpu->cgroup)
		return 0;
	begin_lookups(cpu);
	follow_here(cpu, id, row_of_member(current_task(), id, nearest_row((u64)cgroup)));
	end_lookups(cpu);
	return 0;
}
