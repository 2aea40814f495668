/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* The settings, each CPU's state, the rows and the loss counters. */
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

/* A plain array, since a per-CPU one cannot be mapped. A power of two makes indexing a shift. */
#define CPU_STATE_BYTES 16384
_Static_assert(sizeof(struct cpu_state) <= CPU_STATE_BYTES, "cpu_state has outgrown its slot");
MAPPED_ARRAY(cpu_states, CPU_STATE_BYTES, 1);
MAPPED_ARRAY(rows, sizeof(u64), 1);
MAPPED_ARRAY(losses, sizeof(u64), LOSS_KINDS);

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
