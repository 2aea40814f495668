/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/*
 * A task waits from when it is woken or preempted until it runs. Each waiting task has a stamp.
 *
 * The kernel's own stamps will not do: they miss the time after a wake-up that preempts, and count
 * the sleep of a task whose dequeue was delayed. Stamps are kept on every CPU, counted or not.
 */
#pragma once

#include "throttling.h"

/* Indexed by pid. */
MAPPED_ARRAY(wait_stamps, sizeof(struct wait_stamp), 1);

/* For a task whose place there is taken. Keyed by its address, which lasts while it is runnable. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(key_size, sizeof(u64));
	__uint(value_size, sizeof(struct wait_stamp));
	__uint(max_entries, 1);
} spare_stamps SEC(".maps");

static __always_inline struct wait_stamp *stamp_at(u32 index)
{
	return bpf_map_lookup_elem(&wait_stamps, &index);
}

static __always_inline struct wait_stamp *stamp_for(struct task_struct *task, bool typed)
{
	return stamp_at((u32)LOAD(typed, task, pid) % WAIT_STAMPS);
}

static __always_inline void fill_stamp(struct wait_stamp *stamp, struct task_struct *task, u32 number, u64 now,
				       bool typed)
{
	stamp->since = now;
	stamp->earlier = 0;
	stamp->cpu = number;
	stamp->task = (u64)task;
	stamp_queue(stamp, queue_of(task, typed), typed);
}

__noinline int take_spare_stamp(u64 task, u32 number, u64 now)
{
	struct wait_stamp stamp = {};

	fill_stamp(&stamp, (struct task_struct *)task, number, now, false);
	if (bpf_map_update_elem(&spare_stamps, &task, &stamp, BPF_ANY))
		lose(LOSS_WAITS_FULL);
	return 0;
}

/* A task can be woken while it runs, or while it waits already. */
static __always_inline int note_wakeup(struct task_struct *task, bool typed)
{
	struct wait_stamp *stamp = stamp_for(task, typed);

	if (!stamp)
		return 0;
	if (likely(!stamp->task))
		fill_stamp(stamp, task, cpu_of(task, typed), bpf_ktime_get_ns(), typed);
	else if (stamp->task != (u64)task && !is_on_cpu(task))
		take_spare_stamp(address_of(task, typed), cpu_of(task, typed), bpf_ktime_get_ns());
	return 0;
}

static __always_inline void note_departure(struct task_struct *task, bool is_preempted, u32 number, u64 now)
{
	struct wait_stamp *stamp = stamp_for(task, true);

	if (!stamp)
		return;
	if (!is_preempted && state_of(task, true) != TASK_RUNNING) {
		if (unlikely(stamp->task == (u64)task))
			stamp->task = 0;
	} else if (likely(!stamp->task || stamp->task == (u64)task)) {
		fill_stamp(stamp, task, number, now, true);
	} else {
		take_spare_stamp(address_of(task, true), number, now);
	}
}

static __always_inline u64 charge_throttled(struct cpu_state *cpu, struct wait_stamp *stamp, u32 slot, u64 from,
					    u64 now)
{
	struct wait_stamp *copy = &waits_of(cpu)->stamp;
	u64 throttled;

	copy->task = stamp->task;
	copy->queue = stamp->queue;
	copy->throttled = stamp->throttled;
	copy->was_throttled = stamp->was_throttled;
	throttled = charge_throttled_wait(cpu->number, slot, from, now);
	stamp->queue = copy->queue;
	stamp->throttled = copy->throttled;
	stamp->was_throttled = copy->was_throttled;
	return throttled;
}

/* Charges a task's wait on this CPU up to `now`. Gives its length without throttled time. */
static __always_inline u64 charge_wait(struct cpu_state *cpu, struct wait_stamp *stamp, struct task_struct *task,
				       u64 *words, u32 slot, u64 now, bool typed)
{
	struct wait_state *waits = waits_of(cpu);
	u64 from = stamp->since > waits->enabled_at ? stamp->since : waits->enabled_at;
	u64 wait = now - from;

	/* Two CPUs' clocks can differ by a little. */
	if (unlikely((s64)wait <= 0))
		return 0;
	add(&words[WAIT_TOTAL], wait, settings.atomic_rows);
	if (wait >= SHORT_WAIT_NS) {
		struct cfs_rq *queue = queue_of(task, typed);
		u64 past = past_throttling(queue, typed);

		if (unlikely(past != stamp->throttled || is_throttled(queue, typed) ||
			     (past && (u64)queue != stamp->queue)))
			return wait - charge_throttled(cpu, stamp, slot, from, now);
	}
	if (wait_detail() < WAITS_CAUSES)
		return wait;
	if (likely(from >= waits->owner_since))
		add_pair(cpu, cpu->number, slot, cpu->slot, wait);
	else
		blame(cpu->number, slot, from, now, false);
	return wait;
}

static __always_inline u64 bucket_of(u64 ns)
{
	u64 units = ns >> 10, bucket;

	if (likely(units < 1 << 8))
		bucket = settings.bit_length[units];
	else if (units < 1 << 16)
		bucket = 8 + settings.bit_length[(u8)(units >> 8)];
	else if (units < 1 << 24)
		bucket = 16 + settings.bit_length[(u8)(units >> 16)];
	else
		bucket = WAIT_BUCKETS;
	barrier_var(bucket);
	return bucket < WAIT_BUCKETS ? bucket : WAIT_BUCKETS - 1;
}

static __always_inline void end_wait(struct cpu_state *cpu, struct wait_stamp *stamp, struct task_struct *task,
				     u32 slot, u64 now, bool typed)
{
	u64 *words = wait_words_of(slot), length;

	if (!words)
		return;
	length = charge_wait(cpu, stamp, task, words, slot, now, typed) + stamp->earlier;
	if (wait_detail() >= WAITS_CAUSES)
		add(&words[WAIT_HISTOGRAM + bucket_of(length)], 1, settings.atomic_rows);
}

static __always_inline struct wait_stamp *find_stamp(u64 task)
{
	struct wait_stamp *stamp = stamp_for((struct task_struct *)task, false);

	return stamp && stamp->task == task ? stamp : bpf_map_lookup_elem(&spare_stamps, &task);
}

/* The rare ends of a wait: on a CPU that does not count, with a spare stamp, or seen late. */
__noinline int end_wait_slowly(u64 task, u32 slot, u64 now)
{
	struct cpu_state *cpu = cpu_with(WAITS_TOTALS, bpf_get_smp_processor_id());
	struct wait_stamp *stamp = cpu ? find_stamp(task) : 0;

	if (!stamp)
		return 0;
	if (cpu->enabled)
		end_wait(cpu, stamp, (struct task_struct *)task, slot, now, false);
	stamp->task = 0;
	if (stamp != stamp_for((struct task_struct *)task, false))
		bpf_map_delete_elem(&spare_stamps, &task);
	return 0;
}

/* Call it before the owner changes. `slot` is the incoming task's. */
static __always_inline void note_switch(struct cpu_state *cpu, u64 *arguments, u32 slot, u64 now)
{
	struct task_struct *previous = (struct task_struct *)arguments[1];
	struct task_struct *next = (struct task_struct *)arguments[2];
	struct wait_state *waits = waits_of(cpu);
	u32 pid = next->pid;

	if (pid) {
		struct wait_stamp *stamp = stamp_at(pid % WAIT_STAMPS);

		if (likely(stamp && stamp->task == (u64)next && cpu->enabled)) {
			end_wait(cpu, stamp, next, slot, now, true);
			stamp->task = 0;
		} else {
			end_wait_slowly(address_of(next, true), slot, now);
		}
	}
	waits->last_switch = now;
	waits->is_idle = !pid;
	if (previous->pid)
		note_departure(previous, (u8)arguments[0], bpf_get_smp_processor_id(), now);
}

/* A task that was not seen to come in has waited at least until the switch before. */
static __always_inline void note_unseen_switch(struct cpu_state *cpu, u32 slot)
{
	if (wait_detail())
		end_wait_slowly(bpf_get_current_task(), slot, waits_of(cpu)->last_switch);
}

#if WITH_DETAIL
SEC("tp_btf/sched_wakeup")
int ktally_wakeup(u64 *arguments)
{
	return note_wakeup((struct task_struct *)arguments[0], true);
}

SEC("raw_tp/sched_wakeup_new")
int ktally_new(u64 *arguments)
{
	return note_wakeup((struct task_struct *)arguments[0], false);
}

/* Stamps the tasks that are waiting when a run starts. */
SEC("iter/task")
int ktally_waiting(struct bpf_iter__task *context)
{
	struct task_struct *task = (struct task_struct *)address_of(context->task, true);
	struct wait_stamp *stamp;

	if (!task || state_of(task, false) != TASK_RUNNING || is_on_cpu(task))
		return 0;
	stamp = stamp_for(task, false);
	if (!stamp || stamp->task)
		return 0;
	fill_stamp(stamp, task, cpu_of(task, false), bpf_ktime_get_ns(), false);
	/* It may have run and gone to sleep meanwhile. */
	if (state_of(task, false) != TASK_RUNNING)
		stamp->task = 0;
	return 0;
}

SEC("raw_tp/softirq_entry")
int ktally_softirq(u64 *arguments)
{
	struct cpu_state *cpu = this_cpu();

	if (cpu)
		waits_of(cpu)->softirq_start = bpf_ktime_get_ns();
	return 0;
}

SEC("raw_tp/softirq_exit")
int ktally_softend(u64 *arguments)
{
	struct cpu_state *cpu = this_cpu();
	u64 kind = (u32)arguments[0], start, now;

	barrier_var(kind);
	if (!cpu || kind >= SOFTIRQ_KINDS)
		return 0;
	start = waits_of(cpu)->softirq_start;
	waits_of(cpu)->softirq_start = 0;
	now = bpf_ktime_get_ns();
	if (start && cpu->enabled)
		add_wait_word(cpu->slot, WAIT_SOFTIRQS + kind, now - start);
	return 0;
}
#endif
