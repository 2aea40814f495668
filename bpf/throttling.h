/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/*
 * The part of a wait in which the task's cgroup, or an ancestor, had used up its CPU limit.
 *
 * The scheduler adds such time up in the task's queue, so the difference from the start of the wait
 * is its length. The queue also says when it was last throttled, which places that time in the wait.
 * No hook is needed, so this works where fentry is refused, and costs nothing at start-up.
 */
#pragma once

#include "blame.h"

/* A shorter wait is not worth a look at the queue. */
#define SHORT_WAIT_NS 50000
#define USUAL_PERIOD_NS 100000000

static __always_inline struct cfs_rq *queue_of(struct task_struct *task, bool typed)
{
	struct cfs_rq *queue = 0;

	if (!bpf_core_field_exists(task->se.cfs_rq) || !bpf_core_field_exists(queue->throttle_count))
		return 0;
	return LOAD(typed, task, se.cfs_rq);
}

static __always_inline bool is_throttled(struct cfs_rq *queue, bool typed)
{
	return bpf_core_field_exists(queue->throttle_count) && LOAD(typed, queue, throttle_count);
}

/* The length of the times that are over. */
static __always_inline u64 past_throttling(struct cfs_rq *queue, bool typed)
{
	if (bpf_core_field_exists(queue->throttled_clock_self_time))
		return LOAD(typed, queue, throttled_clock_self_time);
	if (bpf_core_field_exists(queue->throttled_clock_pelt_time))
		return LOAD(typed, queue, throttled_clock_pelt_time);
	if (bpf_core_field_exists(queue->throttled_clock_task_time))
		return LOAD(typed, queue, throttled_clock_task_time);
	return 0;
}

/* How long ago the queue was last throttled. */
static __always_inline u64 throttling_age(struct cfs_rq *queue)
{
	struct rq *rq;

	if (!bpf_core_field_exists(queue->throttle_count))
		return 0;
	rq = BPF_CORE_READ(queue, rq);
	if (bpf_core_field_exists(queue->throttled_clock_pelt))
		return BPF_CORE_READ(rq, clock_pelt) - BPF_CORE_READ(rq, lost_idle_time) -
		       BPF_CORE_READ(queue, throttled_clock_pelt);
	if (bpf_core_field_exists(queue->throttled_clock_task))
		return BPF_CORE_READ(rq, clock_task) - BPF_CORE_READ(queue, throttled_clock_task);
	return 0;
}

/* For how long a throttled queue has been so. Newer kernels begin when they hold back a task. */
__noinline u64 open_throttling(u64 address)
{
	struct cfs_rq *queue = (struct cfs_rq *)address;
	u64 start;

	if (!bpf_core_field_exists(queue->throttled_clock_self))
		return throttling_age(queue);
	start = BPF_CORE_READ(queue, throttled_clock_self);
	return start ? BPF_CORE_READ(queue, rq, clock) - start : 0;
}

static __always_inline void stamp_queue(struct wait_stamp *stamp, struct cfs_rq *queue, bool typed)
{
	stamp->queue = (u64)queue;
	stamp->throttled = past_throttling(queue, typed);
	stamp->was_throttled = false;
	if (unlikely(is_throttled(queue, typed))) {
		stamp->throttled += open_throttling(address_of(queue, typed));
		stamp->was_throttled = true;
	}
}

static __always_inline u64 least(u64 a, u64 b)
{
	return a < b ? a : b;
}

/*
 * Charges a wait that may hold throttled time, and gives the length of that. The task's stamp is
 * in the CPU's state, where its queue and throttled time are brought up to date.
 */
__noinline u64 charge_throttled_wait(u32 number, u32 slot, u64 from, u64 now)
{
	struct cpu_state *cpu = cpu_with(WAITS_TOTALS, number);
	u64 wait = now - from, age, total, length, own;
	struct wait_state *waits;
	struct task_struct *task;
	struct cfs_rq *queue;
	bool is_open, was_open;

	if (!cpu)
		return 0;
	waits = waits_of(cpu);
	task = (struct task_struct *)waits->stamp.task;
	queue = queue_of(task, false);
	is_open = is_throttled(queue, false);
	was_open = waits->stamp.was_throttled && (u64)queue == waits->stamp.queue;
	waits->stamp.was_throttled = is_open;
	age = is_open ? open_throttling((u64)queue) : throttling_age(queue);
	total = past_throttling(queue, false) + (is_open ? age : 0);
	/* An idle CPU's clock stands still, and a runnable task is there only because it is throttled. */
	if (is_open && waits->is_idle && now - waits->last_switch > age) {
		total += now - waits->last_switch - age;
		age = now - waits->last_switch;
	}
	if ((u64)queue == waits->stamp.queue) {
		length = (s64)(total - waits->stamp.throttled) > 0 ? total - waits->stamp.throttled : 0;
	} else {
		/* The task has moved, and we do not know where its new queue stood. */
		length = total && (is_open || age < wait) ? age : 0;
		waits->stamp.queue = (u64)queue;
		waits->stamp.throttled = total - length;
	}
	waits->stamp.throttled += length;
	length = BPF_CORE_READ(task, prio) < FIRST_FAIR_PRIORITY ? 0 : least(length, wait);
	waits->walk_left = length;
	waits->walk_end = age;
	length = RELOAD(waits->walk_left);
	age = RELOAD(waits->walk_end);
	add_wait_word(slot, WAIT_THROTTLED, length);
	if (wait_detail() < WAITS_CAUSES)
		return length;

	/* The rest of the time that was running at the start, and the time that is running now. */
	if (was_open && is_open && length <= age + USUAL_PERIOD_NS) {
		age = least(age, length);
		blame(number, slot, from + length - age, now - age, false);
		return length;
	}
	/* One time. The scheduler's clock for its start is not quite ours, so `from` is better. */
	if (length <= age + age / 2 + SHORT_WAIT_NS) {
		u64 start = was_open ? from : now - least(age > length ? age : length, wait);

		blame(number, slot, from, start, false);
		blame(number, slot, start + length, now, false);
		return length;
	}
	/*
	 * It was throttled several times, and only the last is known. The row never runs while it is
	 * throttled, so its own part is still right; whoever else may have run is not blamed.
	 */
	waits->own_time = 0;
	blame(number, slot, from, now, true);
	own = least(waits->own_time, wait - length);
	add_pair(cpu, number, slot, slot, own);
	add_pair(cpu, number, slot, PAIR_UNKNOWN, wait - length - own);
	return length;
}
