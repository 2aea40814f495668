/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* A task belongs to the nearest cgroup that has a row. */
#pragma once

#include "account.h"

/* From a cgroup's id to its row. */
ROW_INDEX(cgroup_rows, sizeof(u64));
/* A circle of rows for new cgroups. User space fills the places that hold 0. */
MAPPED_ARRAY(spare_rows, sizeof(u64), 1);

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 1 << 20);
} messages SEC(".maps");

/* The kernel fires all cgroup tracepoints under one lock, which also protects these. */
static u32 next_spare;
static struct {
	struct message message;
	char name[NAME_BYTES];
} birth;

/* Stands for the idle task's set of cgroups, where that has a row of its own. */
#define IDLE_CGROUPS 0

/* A controller's state, as if it were a cgroup's own: that saves looking up one more type. */
static __always_inline struct cgroup *cgroup_of_state(void *state, bool typed)
{
	struct cgroup *around = state - bpf_core_field_offset(struct cgroup, self);

	return LOAD(typed, around, self.cgroup);
}

static __always_inline struct cgroup *cgroup_in(struct css_set *set, bool typed)
{
	u32 controller = settings.v1_controller;
	void **slot, *state;

	if (!controller)
		return LOAD(typed, set, dfl_cgrp);
	slot = (void **)&set->subsys + (controller - 1);
	if (typed)
		state = *slot;
	else
		bpf_probe_read_kernel(&state, sizeof(state), slot);
	return cgroup_of_state(state, typed);
}

static __always_inline u64 id_of(struct cgroup *cgroup, bool typed)
{
	struct kernfs_node *node = LOAD(typed, cgroup, kn);

	return LOAD(typed, node, id);
}

static __always_inline struct cgroup *parent_of(struct cgroup *cgroup)
{
	return cgroup_of_state(BPF_CORE_READ(cgroup, self.parent), false);
}

/*
 * The climb works on a "place": a row once one is found, else the address of the next cgroup to
 * try. Past the root that is 0, which is `ROW_UNWATCHED`. The functions are global so that the
 * verifier checks each once, however deep the climb may go.
 */
#define IS_ROW(place) (!((place) >> 32))
#define CLIMB_16(place, step)                                \
	_Pragma("nounroll") for (int i = 0; i < 16; i++) {   \
		if (IS_ROW(place))                           \
			break;                               \
		place = step(place);                         \
	}

__noinline u64 climb_1(u64 place)
{
	u64 id = id_of((struct cgroup *)place, false);
	u32 *row = bpf_map_lookup_elem(&cgroup_rows, &id);

	return row ? *row : (u64)parent_of((struct cgroup *)place);
}

__noinline u64 climb_16(u64 place)
{
	CLIMB_16(place, climb_1);
	return place;
}

__noinline u64 climb_256(u64 place)
{
	CLIMB_16(place, climb_16);
	return place;
}

__noinline u64 nearest_row(u64 place)
{
	CLIMB_16(place, climb_256);
	if (IS_ROW(place))
		return place;
	lose(LOSS_TOO_DEEP);
	return ROW_UNWATCHED;
}

static __noinline u32 remember(struct cpu_state *cpu, struct memo *memo, u64 id, u64 place)
{
	u32 *own = bpf_map_lookup_elem(&cgroup_rows, &id);

	memo->cgroup = id;
	memo->generation = cpu->generation;
	memo->slot = slot_of(cpu, own ? *own : nearest_row((u64)parent_of((struct cgroup *)place)));
	return memo->slot;
}

/* Notes the task's cgroups as this CPU's current ones, and gives their slot. */
static __always_inline u32 enter_cgroups(struct cpu_state *cpu, struct task_struct *task, bool typed)
{
	struct css_set *set = LOAD(typed, task, cgroups);
	struct cgroup *cgroup;
	struct memo *memo;
	u64 id;

	if (settings.split_idle && LOAD(typed, task, tgid) == IDLE_TGID) {
		cpu->cgroups = IDLE_CGROUPS;
		return slot_of(cpu, ROW_IDLE);
	}
	cpu->cgroups = (u64)set;
	cgroup = cgroup_in(set, typed);
	id = id_of(cgroup, typed);
	memo = &cpu->memo[id % MEMO_ENTRIES];
	barrier_var(memo);
	if (likely(memo->cgroup == id && memo->generation == cpu->generation))
		return memo->slot;
	return remember(cpu, memo, id, (u64)cgroup);
}

static __always_inline bool is_in_our_hierarchy(struct cgroup *cgroup)
{
	struct task_struct *task = current_task();
	struct cgroup *any_of_ours = cgroup_in(BPF_CORE_READ(task, cgroups), false);

	return BPF_CORE_READ(cgroup, root) == BPF_CORE_READ(any_of_ours, root);
}

static __always_inline bool send(void *message, u64 size)
{
	if (!bpf_ringbuf_output(&messages, message, size, 0))
		return true;
	lose(LOSS_RING_FULL);
	return false;
}

/* Out of line, like the next, so that a switch inside one cgroup saves no registers. */
static __noinline int change_cgroups(struct cpu_state *cpu, struct task_struct *next)
{
	switch_to(cpu, enter_cgroups(cpu, next, true), next);
	return 0;
}

static __noinline int find_unseen_task(struct cpu_state *cpu, struct task_struct *next)
{
	claim_slice(cpu, enter_cgroups(cpu, current_task(), false));
	cpu->task = (u64)next;
	cpu->switches++;
	return change_cgroups(cpu, next);
}

/*
 * It compares with the remembered cgroups, because the outgoing task may have been moved. Their
 * address can be reused only after such a move, and the flush that follows renews it.
 */
SEC("tp_btf/sched_switch")
int ktally_cgroups(u64 *arguments)
{
	struct task_struct *next;
	struct cpu_state *cpu;

	cpu = this_cpu();
	if (!cpu)
		return 0;
	next = (struct task_struct *)arguments[2];
	if (unlikely(arguments[1] != cpu->task))
		return cpu->enabled ? find_unseen_task(cpu, next) : 0;
	cpu->task = (u64)next;
	cpu->switches++;
	if (next->tgid > INIT_TGID && (u64)next->cgroups == cpu->cgroups)
		return 0;
	return change_cgroups(cpu, next);
}

/* Gives a cgroup a row before any task can enter it. User space takes back the unwanted ones. */
SEC("raw_tp/cgroup_mkdir")
int ktally_mkdir(u64 *arguments)
{
	struct cgroup *cgroup = (struct cgroup *)arguments[0], *parent;
	struct message *message = &birth.message;
	u32 place = next_spare % settings.spare_rows;
	u64 *spare = bpf_map_lookup_elem(&spare_rows, &place);
	long length;

	if (!spare || !is_in_our_hierarchy(cgroup))
		return 0;
	length = bpf_probe_read_kernel_str(birth.name, NAME_BYTES, BPF_CORE_READ(cgroup, kn, name));
	if (length < 0 || length > NAME_BYTES)
		length = 0;
	parent = parent_of(cgroup);
	*message = (struct message){
		.kind = MESSAGE_BIRTH,
		.cgroup = id_of(cgroup, false),
		.parent = id_of(parent, false),
		.row = *(volatile u64 *)spare,
		.parent_row = nearest_row((u64)parent),
	};
	if (message->row &&
	    bpf_map_update_elem(&cgroup_rows, &message->cgroup, &message->row, BPF_NOEXIST))
		message->row = ROW_UNWATCHED;
	if (message->row) {
		/* Before the message, which makes user space look for empty places. */
		*(volatile u64 *)spare = 0;
		next_spare = place + 1;
	}
	if (!send(&birth, sizeof(*message) + length) && message->row) {
		bpf_map_delete_elem(&cgroup_rows, &message->cgroup);
		*(volatile u64 *)spare = message->row;
		next_spare = place;
	}
	return 0;
}

SEC("raw_tp/cgroup_rmdir")
int ktally_rmdir(u64 *arguments)
{
	struct cgroup *cgroup = (struct cgroup *)arguments[0];
	struct message death = { .kind = MESSAGE_DEATH, .cgroup = id_of(cgroup, false) };

	if (is_in_our_hierarchy(cgroup))
		send(&death, sizeof(death));
	return 0;
}

/* On a real-time kernel the cgroup tracepoints leave interrupts on. */
static __always_inline void follow_move(struct cpu_state *cpu, struct task_struct *task, u32 row)
{
	if (!begin_cut(cpu)) {
		lose(LOSS_SKIPPED);
		return;
	}
	if (cpu->enabled) {
		/* Had we not seen this task come in, nothing would say any more where it was. */
		if (cpu->task != (u64)task)
			lose(LOSS_SKIPPED);
		cpu->task = (u64)task;
		cpu->cgroups = (u64)BPF_CORE_READ(task, cgroups);
		hand_over(cpu, slot_of(cpu, row), false);
	}
	end_cut(cpu);
}

/* A task that moved itself is cut here. Others may be running elsewhere: user space flushes. */
SEC("raw_tp/cgroup_attach_task")
int ktally_move(u64 *arguments)
{
	struct cgroup *destination = (struct cgroup *)arguments[0];
	struct message move = { .kind = MESSAGE_MOVE };
	struct task_struct *task = current_task();
	struct cpu_state *cpu = this_cpu();
	bool whole_process = arguments[3];

	if (!cpu || !is_in_our_hierarchy(destination))
		return 0;
	if (cpu->enabled && cgroup_in(BPF_CORE_READ(task, cgroups), false) == destination)
		follow_move(cpu, task, nearest_row((u64)destination));
	if (whole_process || arguments[2] != (u64)task)
		send(&move, sizeof(move));
	return 0;
}
