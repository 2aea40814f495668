/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* The settings, each CPU's state, the rows and the loss counters. */
#pragma once

#include "kernel.h"
#include "shared.h"

const volatile struct settings settings = {};

static void (*const preempt_disable)(void) = (void *)CALL_PREEMPT_DISABLE;
static void (*const preempt_enable)(void) = (void *)CALL_PREEMPT_ENABLE;
static void *(*const rdonly_cast)(const void *object, u32 type) = (void *)CALL_RDONLY_CAST;

/*
 * The verifier removes what the settings rule out, but its time grows with that code too. So the
 * object is also built without its larger parts, and a run loads the smallest that it can.
 */
#define WITH_HARDWARE (VARIANT >= 1)
#define WITH_DETAIL (VARIANT >= 2)

static __always_inline enum wait_detail wait_detail(void)
{
	return WITH_DETAIL ? settings.waits : WAITS_NONE;
}

static __always_inline bool keeps_processes(void)
{
	return WITH_DETAIL && settings.processes;
}

static __always_inline bool has_kernel_functions(void)
{
	return settings.perf_event_type;
}

/* Loads a value again, of which the verifier then knows nothing. Else it follows every history. */
#define RELOAD(place) (*(volatile u64 *)&(place))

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

/* A plain array, since a per-CPU one cannot be mapped. A power of two makes indexing a shift. */
_Static_assert(sizeof(struct cpu_state) <= WAIT_STATE_OFFSET, "cpu_state has outgrown its place");
_Static_assert(sizeof(struct wait_state) <= PAIRS_OFFSET - WAIT_STATE_OFFSET, "so has wait_state");
MAPPED_ARRAY(cpu_states, WAIT_STATE_OFFSET, 1);
MAPPED_ARRAY(rows, sizeof(u64), 1);
MAPPED_ARRAY(losses, sizeof(u64), LOSS_KINDS);

static __always_inline struct cpu_state *cpu_at(u32 number)
{
	return bpf_map_lookup_elem(&cpu_states, &number);
}

static __always_inline struct cpu_state *this_cpu(void)
{
	return cpu_at(bpf_get_smp_processor_id());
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

/* All bits set for a negative number. It avoids a branch, which the verifier would follow for each counter. */
static __always_inline u64 sign_of(s64 number)
{
	u64 sign = number >> 63;

	/* Else the compiler makes a branch of it again. */
	barrier_var(sign);
	return sign;
}

/* The difference, or 0 if that is negative. */
static __always_inline u64 less(u64 amount, u64 part)
{
	return (amount - part) & ~sign_of(amount - part);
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
