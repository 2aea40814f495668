/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* Reading the counters and charging the differences to a row. */
#pragma once

#include "kernel.h"
#include "shared.h"

const volatile struct settings settings = {};

static void (*const preempt_disable)(void) = (void *)CALL_PREEMPT_DISABLE;
static void (*const preempt_enable)(void) = (void *)CALL_PREEMPT_ENABLE;
static void *(*const rdonly_cast)(const void *object, u32 type) = (void *)CALL_RDONLY_CAST;

static __always_inline bool has_kernel_functions(void)
{
	return settings.perf_event_type;
}

/* User space sets the sizes that depend on the run. */
#define MAPPED_ARRAY(name, bytes, entries)              \
	struct {                                        \
		__uint(type, BPF_MAP_TYPE_ARRAY);       \
		__uint(map_flags, BPF_F_MMAPABLE);      \
		__uint(key_size, sizeof(u32));          \
		__uint(value_size, bytes);              \
		__uint(max_entries, entries);           \
	} name SEC(".maps")

#define ROW_INDEX(name, key_bytes)                      \
	struct {                                        \
		__uint(type, BPF_MAP_TYPE_HASH);        \
		__uint(key_size, key_bytes);            \
		__uint(value_size, sizeof(u32));        \
		__uint(max_entries, 1);                 \
	} name SEC(".maps")

#define COUNTER_ARRAY(name)                                     \
	struct {                                                \
		__uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);    \
		__uint(key_size, sizeof(u32));                  \
		__uint(value_size, sizeof(u32));                \
		__uint(max_entries, 1);                         \
	} name SEC(".maps");

#define EACH_SHARED(DO) \
	DO(0) DO(1) DO(2) DO(3) DO(4) DO(5) DO(6) DO(7) \
	DO(8) DO(9) DO(10) DO(11) DO(12) DO(13) DO(14) DO(15)
#define SHARED_ARRAY(n) COUNTER_ARRAY(shared_##n)

/* A plain array, since a per-CPU one cannot be mapped. A power of two makes indexing a shift. */
#define CPU_STATE_BYTES 16384
_Static_assert(sizeof(struct cpu_state) <= CPU_STATE_BYTES, "cpu_state has outgrown its slot");
MAPPED_ARRAY(cpu_states, CPU_STATE_BYTES, 1);
MAPPED_ARRAY(rows, sizeof(u64), 1);
MAPPED_ARRAY(losses, sizeof(u64), LOSS_KINDS);
/* Indexed by `counter_base` + counter. */
COUNTER_ARRAY(counters)
/* Indexed by CPU. */
EACH_SHARED(SHARED_ARRAY)

static __always_inline struct cpu_state *this_cpu(void)
{
	u32 cpu = bpf_get_smp_processor_id();

	return bpf_map_lookup_elem(&cpu_states, &cpu);
}

static __always_inline void lose(u32 kind)
{
	u64 *count = bpf_map_lookup_elem(&losses, &kind);

	if (count)
		__sync_fetch_and_add(count, 1);
}

static __always_inline u32 slot_of(const struct cpu_state *cpu, u32 row)
{
	return row + (row < LOCAL_ROWS ? cpu->local_base : cpu->shard_base);
}

/*
 * A software event or tracepoint counts in a word of memory, and loading that costs a tenth of a
 * call to the helper.
 */
static __always_inline u64 load_count(u64 address)
{
	struct perf_event *event = rdonly_cast((void *)address, settings.perf_event_type);

	return *(volatile u64 *)&event->count;
}

/*
 * The perf event array that holds a counter, and its place there. Out of line: the verifier's time
 * at start-up grows with the code, used or not.
 */
static __noinline void *find_counter(const struct cpu_state *cpu, u32 counter, u32 *place)
{
	u32 shared = counter - settings.untimed_end;

	*place = cpu->counter_base + counter;
	if (shared >= settings.shared_end - settings.untimed_end || cpu->unshared >> shared & 1)
		return &counters;
	*place = bpf_get_smp_processor_id();
#define CHOOSE_ARRAY(n) \
	case n:         \
		return &shared_##n;
	switch (shared) {
	default:
		EACH_SHARED(CHOOSE_ARRAY)
	}
}

/* The array keeps each event alive, and user space replaces one only while its CPU is disabled. */
static __always_inline struct perf_event *event_in(struct cpu_state *cpu, void *array, u32 place)
{
	struct bpf_event_entry **entries, *entry;

	/* The verifier allows no arithmetic on a map's address until it has been through memory. */
	cpu->scratch = (u64)array;
	entries = (void *)&((struct bpf_array *)*(volatile u64 *)&cpu->scratch)->ptrs;
	bpf_probe_read_kernel(&entry, sizeof(entry), entries + place);
	return BPF_CORE_READ(entry, event);
}

static __always_inline void find_counts(struct cpu_state *cpu)
{
	u32 end = settings.memory_end;

	for (u32 i = 0; i < end; i++)
		cpu->event_address[i] = (u64)event_in(cpu, &counters, cpu->counter_base + i);
}

/* A CPU that goes offline switches its counters off for good. */
static __always_inline bool is_dead(struct cpu_state *cpu, u32 counter)
{
	u32 place;
	void *array = find_counter(cpu, counter, &place);
	struct perf_event *event = event_in(cpu, array, place);

	return !event || BPF_CORE_READ(event, state) < PERF_EVENT_STATE_INACTIVE;
}

/* The baseline stays, so the next reading makes up for it. An empty slot is another PMU's CPU. */
static __always_inline void read_failed(long error)
{
	if (error != -ENOENT)
		lose(LOSS_FAILED_READ);
}

static __always_inline void add(u64 *total, u64 growth, bool atomic)
{
	if (atomic)
		__sync_fetch_and_add(total, growth);
	else
		*total += growth;
}

static __always_inline void charge(u64 *total, u64 *baseline, u64 now, bool atomic)
{
	u64 growth = now - *baseline;

	*baseline = now;
	add(total, growth, atomic);
}

/* Reads the counters from number `i` on, which only their own CPU can. */
static __always_inline void charge_counters(struct cpu_state *cpu, u64 *row, u64 i)
{
	u64 *baseline = &cpu->baseline[WORD_COUNTERS + i];
	bool atomic = settings.atomic_rows;

	row += WORD_COUNTERS + i;
	for (; i < settings.untimed_end; i++, row++, baseline++) {
		u64 count = bpf_perf_event_read(&counters, cpu->counter_base + (u32)i);

		if (count >= (u64)-MAX_ERRNO)
			read_failed(count);
		else
			charge(row, baseline, count, atomic);
	}

	for (; i < settings.counters; i++, row += 3, baseline += 3) {
		struct bpf_perf_event_value value;
		u32 place;
		void *array = find_counter(cpu, i, &place);
		long error = bpf_perf_event_read_value(array, place, &value, sizeof(value));

		if (error) {
			read_failed(error);
			continue;
		}
		charge(&row[0], &baseline[0], value.counter, atomic);
		charge(&row[1], &baseline[1], value.enabled, atomic);
		charge(&row[2], &baseline[2], value.running, atomic);
	}
}

/*
 * Closes the open slice and makes `next` the owner. Nothing else may cut on this CPU meanwhile:
 * call it with interrupts off, or between `begin_cut` and `end_cut`.
 */
static __always_inline void cut(struct cpu_state *cpu, u32 next, bool hot)
{
	u64 *row = bpf_map_lookup_elem(&rows, &cpu->slot);
	u64 *baseline = cpu->baseline;
	bool atomic = settings.atomic_rows;
	u64 i = 0, end;

	if (!row)
		return;
	cpu->slot = next;
	charge(&row[WORD_TIME], &baseline[WORD_TIME], bpf_ktime_get_ns(), atomic);
	charge(&row[WORD_SWITCHES], &baseline[WORD_SWITCHES], cpu->switches, atomic);
	if (hot && has_kernel_functions())
		for (end = settings.memory_end; i < end; i++)
			charge(&row[WORD_COUNTERS + i], &baseline[WORD_COUNTERS + i],
			       load_count(cpu->event_address[i]), atomic);
	charge_counters(cpu, row, i);
}

/* One copy for a program that cuts in several places, off the switch path. */
static __noinline int cold_cut(struct cpu_state *cpu, u32 next)
{
	cut(cpu, next, false);
	return 0;
}

static __always_inline void hand_over(struct cpu_state *cpu, u32 next, bool hot)
{
	if (next != cpu->slot)
		cut(cpu, next, hot);
}

static __always_inline bool is_init(u64 task)
{
	return BPF_CORE_READ((struct task_struct *)task, tgid) == INIT_TGID;
}

/* Reports that the current task was not seen to come in, and that its slice cannot be put right. */
static __always_inline void lose_switch(struct cpu_state *cpu)
{
	lose(is_init(cpu->task) ? LOSS_HIDDEN_SWITCH : LOSS_SKIPPED);
}

/*
 * Some sandboxes' kernels report no switch away from init, their supervisor, so a task can be found
 * running that was not seen to come in. If the open slice began when init came in, it holds only
 * init's work and this task's, and the task takes it, as it would an interrupt's.
 */
static __always_inline void claim_slice(struct cpu_state *cpu, u32 slot)
{
	struct task_struct *task = current_task();
	bool was_moved = cpu->moved_unseen == (u64)BPF_CORE_READ(task, group_leader);

	cpu->moved_unseen = 0;
	if (!was_moved && is_init(cpu->task) && cpu->switches == cpu->baseline[WORD_SWITCHES])
		cpu->slot = slot;
	else if (was_moved || cpu->slot != slot)
		lose_switch(cpu);
}

/* A slice always begins when init comes in, for the sake of `claim_slice`. */
static __always_inline void switch_to(struct cpu_state *cpu, u32 slot, int tgid)
{
	/* Since Linux 7.0, with the JIT compiler off, nothing keeps a cut from being preempted. */
	if (!has_kernel_functions() && cpu->busy)
		lose(LOSS_SKIPPED);
	if (slot != cpu->slot || tgid == INIT_TGID)
		cut(cpu, slot, true);
}

/*
 * For hooks that run with interrupts on, and since Linux 7.0 preemptibly. False if it is nested.
 * No global function may be called until `end_cut`.
 */
static __always_inline bool begin_cut(struct cpu_state *cpu)
{
	if (cpu->busy)
		return false;
	if (has_kernel_functions())
		preempt_disable();
	cpu->busy = 1;
	barrier();
	return true;
}

static __always_inline void end_cut(struct cpu_state *cpu)
{
	barrier();
	cpu->busy = 0;
	if (has_kernel_functions())
		preempt_enable();
}
