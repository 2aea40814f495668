/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/*
 * In a run that keeps processes apart, each has a row for every cgroup that it runs in. It takes a
 * spare one when it is first seen there. Without one, it is counted in its cgroup's row.
 */
#pragma once

#include "cgroup_rows.h"

/* User space pushes the rows that are free. */
struct {
	__uint(type, BPF_MAP_TYPE_STACK);
	__uint(value_size, sizeof(u32));
	__uint(max_entries, 1);
} spare_processes SEC(".maps");

ROW_INDEX(process_rows, sizeof(struct process_key));
/* `PROCESS_MEMOS` for each CPU. */
MAPPED_ARRAY(process_memos, sizeof(struct process_memo), 1);

/* User space is woken only when so many bytes wait, or a fork storm would keep it running. */
#define WORTH_WAKING (64 << 10)

static __always_inline bool send_quietly(struct process_message *message)
{
	bool is_due = bpf_ringbuf_query(&messages, BPF_RB_AVAIL_DATA) >= WORTH_WAKING;

	return send_with(message, sizeof(*message), is_due ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP);
}

/* The id that a process has in its own pid namespace. */
static __always_inline u32 innermost_id(struct task_struct *leader)
{
	struct pid *pid = BPF_CORE_READ(leader, thread_pid);

	return id_at_level(pid, BPF_CORE_READ(pid, level));
}

/* The row of a task's process in a cgroup, or else `cgroup_row`. */
__noinline u32 row_of_process(u64 address, u64 cgroup, u32 cgroup_row)
{
	struct task_struct *task = (struct task_struct *)address, *leader;
	struct process_message birth = { .kind = MESSAGE_PROCESS_BIRTH };
	u32 *known;

	if (!keeps_processes() || cgroup_row == ROW_IDLE)
		return cgroup_row;
	leader = BPF_CORE_READ(task, group_leader);
	birth.key.cgroup = cgroup;
	birth.key.start_time = BPF_CORE_READ(leader, start_time);
	birth.key.tgid = BPF_CORE_READ(task, tgid);
	birth.key.cgroup_row = cgroup_row;
	known = bpf_map_lookup_elem(&process_rows, &birth.key);
	if (known)
		return *known;
	/* A thread that has been reported dead may have outlived its leader's memory. */
	if (birth.key.tgid == IDLE_TGID || (task != leader && BPF_CORE_READ(task, exit_state)))
		return cgroup_row;
	if (bpf_map_pop_elem(&spare_processes, &birth.row)) {
		lose(LOSS_PROCESSES_FULL);
		return cgroup_row;
	}
	birth.inner_pid = innermost_id(leader) ?: birth.key.tgid;
	bpf_core_read(birth.command, sizeof(birth.command), &leader->comm);
	if (bpf_map_update_elem(&process_rows, &birth.key, &birth.row, BPF_NOEXIST)) {
		/* Another of its threads was first, on another CPU. */
		known = bpf_map_lookup_elem(&process_rows, &birth.key);
		if (!known)
			lose(LOSS_PROCESSES_FULL);
	} else if (send_quietly(&birth)) {
		return birth.row;
	} else {
		bpf_map_delete_elem(&process_rows, &birth.key);
	}
	bpf_map_push_elem(&spare_processes, &birth.row, 0);
	return known ? *known : cgroup_row;
}

/* The row that a task is charged to, given that of its cgroup. */
static __always_inline u32 row_of_member(struct task_struct *task, u64 cgroup, u32 cgroup_row)
{
	return keeps_processes() ? row_of_process((u64)task, cgroup, cgroup_row) : cgroup_row;
}

/* The same for slots, and for the CPU's current cgroup. */
static __always_inline u32 slot_of_member(struct cpu_state *cpu, u64 task, u32 cgroup_slot)
{
	u32 row = cgroup_slot - cpu->local_base;

	if (!keeps_processes())
		return cgroup_slot;
	if (row >= LOCAL_ROWS)
		row = cgroup_slot - cpu->shard_base;
	return slot_of(cpu, row_of_process(task, cpu->cgroup, row));
}

/* The same at a switch, where a memo saves the search. */
static __always_inline u32 enter_process(struct cpu_state *cpu, struct task_struct *next, u32 cgroup_slot)
{
	u32 tgid = next->tgid, place = cpu->number * PROCESS_MEMOS + tgid % PROCESS_MEMOS;
	struct process_memo *memo = bpf_map_lookup_elem(&process_memos, &place);
	u64 start_time;

	if (!memo || tgid == IDLE_TGID)
		return cgroup_slot;
	start_time = next->group_leader->start_time;
	if (unlikely(memo->start_time != start_time || memo->tgid != tgid || memo->cgroup != cpu->cgroup ||
		     memo->cgroup_slot != cgroup_slot || memo->generation != (u32)cpu->generation)) {
		*memo = (struct process_memo){ cpu->cgroup, start_time, tgid, cgroup_slot, cpu->generation };
		barrier();
		memo->slot = slot_of_member(cpu, address_of(next, true), cgroup_slot);
	}
	return memo->slot;
}

/*
 * Call it at a task's last switch. Other threads may still be exiting: each of them says so again,
 * which ends any row that it has taken meanwhile.
 */
static __always_inline void note_death(struct task_struct *task)
{
	struct process_message death = { .kind = MESSAGE_PROCESS_DEATH };

	if (!keeps_processes() || BPF_CORE_READ(task, signal, live.counter))
		return;
	death.key.tgid = BPF_CORE_READ(task, tgid);
	send_quietly(&death);
}

#if WITH_DETAIL
/* A process has the name of its first thread. A thread that calls exec has become that by now. */
SEC("raw_tp/task_rename")
int ktally_command(u64 *arguments)
{
	struct task_struct *task = (struct task_struct *)arguments[0];
	struct process_message message = { .kind = MESSAGE_PROCESS_RENAME };

	message.key.tgid = BPF_CORE_READ(task, tgid);
	if (message.key.tgid != (u32)BPF_CORE_READ(task, pid))
		return 0;
	bpf_probe_read_kernel_str(message.command, sizeof(message.command), (void *)arguments[1]);
	send_quietly(&message);
	return 0;
}
#endif
