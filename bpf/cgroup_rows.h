/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* From a task to its cgroup, and from there to the nearest cgroup that has a row. */
#pragma once

#include "account.h"

/* From a cgroup's id to its row. */
ROW_INDEX(cgroup_rows, sizeof(u64));

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 1 << 20);
} messages SEC(".maps");

/* Stands for the idle task's cgroup. No real one has this id. */
#define IDLE_CGROUP 0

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

static __always_inline struct cgroup *cgroup_of(struct task_struct *task, bool typed)
{
	return cgroup_in(LOAD(typed, task, cgroups), typed);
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

static __always_inline u32 row_of_cgroup_task(struct task_struct *task)
{
	return nearest_row((u64)cgroup_of(task, false));
}

static __always_inline bool is_in_our_hierarchy(struct cgroup *cgroup)
{
	struct cgroup *any_of_ours = cgroup_of(current_task(), false);

	return BPF_CORE_READ(cgroup, root) == BPF_CORE_READ(any_of_ours, root);
}

/* User space reuses no row while a hook that may have looked it up is between these two. */
static __always_inline void begin_lookups(struct cpu_state *cpu)
{
	__sync_fetch_and_add(&cpu->in_cgroup_hooks, 1);
}

static __always_inline void end_lookups(struct cpu_state *cpu)
{
	__sync_fetch_and_add(&cpu->in_cgroup_hooks, -1);
}

static __always_inline bool send_with(void *message, u64 size, u64 flags)
{
	if (!bpf_ringbuf_output(&messages, message, size, flags))
		return true;
	lose(LOSS_RING_FULL);
	return false;
}

/* The kernel wakes only a reader that has read everything, which messages about processes prevent. */
static __always_inline bool send(void *message, u64 size)
{
	return send_with(message, size, keeps_processes() ? BPF_RB_FORCE_WAKEUP : 0);
}
