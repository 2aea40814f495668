/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* A task belongs to the row in its tag. */
#pragma once

#include "account.h"

/* Keyed by the task's address: ids change at exec, are reused, and differ between namespaces. */
ROW_INDEX(task_tags, sizeof(u64));
/* From a thread or process id in user space's namespace to the tag that it is to get. */
ROW_INDEX(wanted_tags, sizeof(u32));

static __always_inline u32 row_of_task(u64 task)
{
	u32 *tag = bpf_map_lookup_elem(&task_tags, &task);

	return tag && !(*tag & TAG_ARMED) ? *tag : ROW_UNWATCHED;
}

static __always_inline void forget_if_dead(struct task_struct *task)
{
	u64 key = (u64)task;
	int error = has_died(task) ? bpf_map_delete_elem(&task_tags, &key) : 0;

	/* A tag that stays would count the next task at this address. */
	if (error && error != -ENOENT)
		lose(LOSS_SKIPPED);
}

/* False if the task has a tag already, or gets none. */
static __always_inline bool tag_task(u64 task, u32 tag)
{
	/* Before Linux 6.4 the result is not sign-extended. */
	int error = bpf_map_update_elem(&task_tags, &task, &tag, BPF_NOEXIST);

	if (error && error != -EEXIST)
		lose(LOSS_TASKS_FULL);
	return !error;
}

static __always_inline int switch_tasks(u64 *arguments, bool with_waits)
{
	struct task_struct *previous = (struct task_struct *)arguments[1];
	struct task_struct *next = (struct task_struct *)arguments[2];
	struct cpu_state *cpu = this_cpu();

	if (!cpu)
		return 0;
	if (unlikely((u64)previous != cpu->task) && cpu->enabled)
		claim_slice(cpu, slot_of(cpu, row_of_task((u64)previous)));
	/* A task's own counters have closed by the time of its last switch. */
	if (unlikely(previous->flags & PF_EXITING))
		forget_if_dead(previous);
	else
		cpu->switches++;
	if (cpu->enabled)
		cpu->task = (u64)next;
	if (with_waits)
		switch_in_detail(cpu, arguments, slot_of(cpu, row_of_task((u64)next)));
	else if (cpu->enabled)
		switch_to(cpu, slot_of(cpu, row_of_task((u64)next)), next->tgid);
	return 0;
}

SEC("tp_btf/sched_switch")
int ktally_tasks(u64 *arguments)
{
	return switch_tasks(arguments, false);
}

#if WITH_DETAIL
SEC("tp_btf/sched_switch")
int ktally_twaits(u64 *arguments)
{
	return switch_tasks(arguments, true);
}
#endif

/*
 * Unlike the fork tracepoints, this one has interrupts off, so the kernel never skips the program.
 * It covers every new task, before that can run, and `current` is its creator. The child of a held
 * task is held too, and counts from its own exec, as with an inherited `enable_on_exec`.
 */
SEC("raw_tp/sched_wakeup_new")
int ktally_fork(u64 *arguments)
{
	u64 creator = bpf_get_current_task();
	u32 *tag = bpf_map_lookup_elem(&task_tags, &creator);

	if (tag && *tag != ROW_UNWATCHED)
		tag_task(arguments[0], *tag);
	return 0;
}

/* True if the current task was the held command. */
static __always_inline bool start_command(void)
{
	u64 task = bpf_get_current_task();
	u32 *tag = bpf_map_lookup_elem(&task_tags, &task);
	struct cpu_state *cpu = this_cpu();

	if (!tag || !(*tag & TAG_ARMED) || !cpu || !begin_cut(cpu))
		return false;
	*tag &= ~TAG_ARMED;
	if (cpu->enabled)
		hand_over(cpu, slot_of(cpu, *tag), false);
	end_cut(cpu);
	return true;
}

/* In exec, the renaming directly follows the point where `enable_on_exec` takes effect. */
SEC("raw_tp/task_rename")
int ktally_rename(u64 *arguments)
{
	start_command();
	return 0;
}

/* The kernel skips the program above while another task is preempted inside it. */
SEC("raw_tp/sched_process_exec")
int ktally_exec(u64 *arguments)
{
	if (start_command())
		lose(LOSS_SKIPPED);
	return 0;
}

/* The id that the current task, which reads the iterator, knows it by. */
static __always_inline u32 visible_id(struct task_struct *task)
{
	struct task_struct *reader = current_task();

	return id_at_level(BPF_CORE_READ(task, thread_pid), BPF_CORE_READ(reader, thread_pid, level));
}

/* Tags the wanted threads, and writes a byte for each that had no tag. */
SEC("iter/task")
int ktally_attach(struct bpf_iter__task *context)
{
	struct task_struct *task = context->task;
	u64 key = (u64)task;
	u32 *tag, id;

	if (!task)
		return 0;
	id = visible_id(task);
	tag = bpf_map_lookup_elem(&wanted_tags, &id);
	if (!tag && !settings.follows_command) {
		id = visible_id(BPF_CORE_READ(task, group_leader)) | WHOLE_PROCESS;
		tag = bpf_map_lookup_elem(&wanted_tags, &id);
	}
	if (!tag) {
		/* What an earlier command left running is not part of this one. */
		if (settings.follows_command)
			bpf_map_delete_elem(&task_tags, &key);
	} else if (!has_died(task) && tag_task(key, *tag)) {
		forget_if_dead(task);
		bpf_seq_write(context->meta->seq, &id, 1);
	}
	return 0;
}
