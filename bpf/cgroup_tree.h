/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* Cgroups that are made, renamed and removed, and the tasks that outlive them. */
#pragma once

#include "cgroup_moves.h"

/* A circle of rows for new cgroups. User space fills the places that hold 0. */
MAPPED_ARRAY(spare_rows, sizeof(u64), 1);
/* From the address of a task that is exiting to its row. Its last switch deletes the entry. */
ROW_INDEX(exiting_tasks, sizeof(u64));
/* How many of those each row has. A removed cgroup keeps its row until there are none. */
MAPPED_ARRAY(exiting_counts, sizeof(u64), 1);

/* The kernel fires all cgroup tracepoints under one lock, which also protects these. */
static u32 next_spare;
static struct {
	struct message message;
	char name[NAME_BYTES];
} birth;

/* Gives a cgroup a spare row, and tells user space its name. Returns the row, or 0 for none. */
static __always_inline u32 lend_row(struct cgroup *cgroup, enum message_kind kind)
{
	struct message *message = &birth.message;
	struct cgroup *parent = parent_of(cgroup);
	u32 place = next_spare % settings.spare_rows;
	u64 *spare = bpf_map_lookup_elem(&spare_rows, &place);
	long length;

	if (!spare)
		return 0;
	length = bpf_probe_read_kernel_str(birth.name, NAME_BYTES, BPF_CORE_READ(cgroup, kn, name));
	if (length < 0 || length > NAME_BYTES)
		length = 0;
	*message = (struct message){
		.kind = kind,
		.cgroup = id_of(cgroup, false),
		.parent = id_of(parent, false),
		.row = *(volatile u64 *)spare,
		.parent_row = nearest_row((u64)parent),
	};
	if (message->row && bpf_map_update_elem(&cgroup_rows, &message->cgroup, &message->row,
						kind == MESSAGE_BIRTH ? BPF_NOEXIST : BPF_ANY))
		message->row = ROW_UNWATCHED;
	if (message->row) {
		/* Before the message, which makes user space look for empty places. */
		*(volatile u64 *)spare = 0;
		next_spare = place + 1;
	}
	if (send(&birth, sizeof(*message) + length) || !message->row)
		return message->row;
	bpf_map_delete_elem(&cgroup_rows, &message->cgroup);
	*(volatile u64 *)spare = message->row;
	next_spare = place;
	return 0;
}

/* Gives a cgroup a row before any task can enter it. User space takes back the unwanted ones. */
SEC("raw_tp/cgroup_mkdir")
int ktally_mkdir(u64 *arguments)
{
	struct cgroup *cgroup = (struct cgroup *)arguments[0];
	struct cpu_state *cpu = this_cpu();

	if (!cpu || !is_in_our_hierarchy(cgroup))
		return 0;
	begin_lookups(cpu);
	lend_row(cgroup, MESSAGE_BIRTH);
	end_lookups(cpu);
	return 0;
}

/* Only cgroup v1 renames. The old row keeps what was counted under the old name. */
SEC("raw_tp/cgroup_rename")
int ktally_mv(u64 *arguments)
{
	struct cgroup *cgroup = (struct cgroup *)arguments[0];
	struct cpu_state *cpu = this_cpu();
	u32 row;

	if (!cpu || !is_in_our_hierarchy(cgroup))
		return 0;
	begin_lookups(cpu);
	row = lend_row(cgroup, MESSAGE_RENAME);
	if (row)
		follow_everywhere(0, row);
	end_lookups(cpu);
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

static __always_inline void count_exiting(u32 row, s64 change)
{
	u64 *count = bpf_map_lookup_elem(&exiting_counts, &row);

	if (count)
		__sync_fetch_and_add(count, change);
}

/* Notes that the current task is exiting, or forgets it at its last switch. */
__noinline int note_exit(void)
{
	struct task_struct *task = current_task();
	u32 *noted = bpf_map_lookup_elem(&exiting_tasks, &task);
	u32 row = noted ? *noted : 0;
	int error;

	if (has_died(task)) {
		note_death(task);
		if (!noted)
			return 0;
		count_exiting(row, -1);
		/* The next task at this address would pass for noted. */
		if (bpf_map_delete_elem(&exiting_tasks, &task))
			lose(LOSS_SKIPPED);
		return 0;
	}
	if (noted)
		return 0;
	row = row_of_cgroup_task(task);
	if (row < LOCAL_ROWS)
		return 0;
	error = bpf_map_update_elem(&exiting_tasks, &task, &row, BPF_NOEXIST);
	if (!error)
		count_exiting(row, 1);
	else if (error != -EEXIST)
		lose(LOSS_SKIPPED);
	return 0;
}

/*
 * `rmdir` can succeed while tasks are still exiting. If the kernel skips this program, or the task
 * is preempted just before it, the switch hook notes the task when it leaves its CPU.
 */
SEC("raw_tp/sched_process_exit")
int ktally_exit(u64 *arguments)
{
	note_exit();
	return 0;
}
