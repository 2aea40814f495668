/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* The perf events of each CPU: where they are, and what can be read from their memory. */
#pragma once

#include "state.h"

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

/* Indexed by `counter_base` + counter. */
COUNTER_ARRAY(counters)
/* Indexed by CPU. */
EACH_SHARED(SHARED_ARRAY)

/* Since Linux 6.10 a field of an event can be loaded, at a tenth of the cost of a helper. */
#define EVENT_FIELD_AS(type, address, field)                                     \
	({                                                                       \
		struct perf_event *event = (struct perf_event *)(address);       \
                                                                                 \
		type ? ((struct perf_event *)rdonly_cast(event, type))->field :  \
		       BPF_CORE_READ(event, field);                              \
	})
#define EVENT_FIELD(address, field) EVENT_FIELD_AS(settings.perf_event_type, address, field)

/* A software event or tracepoint counts in a word of memory. Needs the kernel functions. */
static __always_inline u64 load_count(u64 address, u32 type)
{
	struct perf_event *event = rdonly_cast((void *)address, type);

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
	if (!WITH_HARDWARE || shared >= settings.shared_end - settings.untimed_end || cpu->unshared >> shared & 1)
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

static __noinline u64 find_event(struct cpu_state *cpu, u32 counter)
{
	u32 place;
	void *array = find_counter(cpu, counter, &place);

	return (u64)event_in(cpu, array, place);
}

/* A CPU that goes offline switches its counters off for good. */
static __always_inline bool is_dead(struct cpu_state *cpu, u32 counter)
{
	struct perf_event *event = (struct perf_event *)find_event(cpu, counter);

	return !event || BPF_CORE_READ(event, state) < PERF_EVENT_STATE_INACTIVE;
}

/* The baseline stays, so the next reading makes up for it. An empty slot is another PMU's CPU. */
static __always_inline void read_failed(long error)
{
	if (error != -ENOENT)
		lose(LOSS_FAILED_READ);
}
