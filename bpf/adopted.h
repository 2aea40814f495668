/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* Checking a counter that another run opened. Only the kernel knows what it really counts. */
#pragma once

#include "account.h"

#define PERF_TYPE_HARDWARE 0
#define PERF_TYPE_HW_CACHE 3
#define PERF_ATTACH_TASK 0x4
#define FLAG_DISABLED 1
#define CONFIG3_OFFSET 128

/* The start of `struct perf_event_attr`, whose layout is fixed. */
struct attributes {
	u32 type, size;
	u64 config, sample_period, sample_type, read_format, flags;
	u32 wakeup_events, bp_type;
	u64 config1, config2;
};

static __always_inline bool has_identity(struct perf_event *event, const volatile u64 *identity)
{
	u64 config = identity[IDENTITY_CONFIG], config3 = 0;
	struct attributes attr;

	if (bpf_probe_read_kernel(&attr, sizeof(attr), &event->attr))
		return false;
	if (bpf_core_field_size(event->attr) > CONFIG3_OFFSET)
		bpf_probe_read_kernel(&config3, sizeof(config3), (void *)&event->attr + CONFIG3_OFFSET);
	/* The kernel drops the half that names a kind of core. The CPU implies it. */
	if (attr.type == PERF_TYPE_HARDWARE || attr.type == PERF_TYPE_HW_CACHE)
		config = (u32)config;
	return !((((u64)attr.bp_type << 32 | attr.type) ^ identity[IDENTITY_TYPE]) |
		 ((attr.flags & ~FLAG_DISABLED) ^ identity[IDENTITY_FLAGS]) | (attr.config ^ config) |
		 (attr.config1 ^ identity[IDENTITY_CONFIG + 1]) |
		 (attr.config2 ^ identity[IDENTITY_CONFIG + 2]) |
		 (config3 ^ identity[IDENTITY_CONFIG + 3]) | attr.sample_period);
}

static __always_inline bool counts_this_whole_cpu(struct perf_event *event)
{
	if (bpf_core_field_exists(event->cgrp) && BPF_CORE_READ(event, cgrp))
		return false;
	return BPF_CORE_READ(event, cpu) == (int)bpf_get_smp_processor_id() &&
	       !(BPF_CORE_READ(event, attach_state) & PERF_ATTACH_TASK);
}

/* True if this CPU reads the counter from another run's array, and it is not what that run says. */
static __always_inline bool is_other_event(struct cpu_state *cpu, u32 counter)
{
	u32 place, shared = counter - settings.untimed_end;
	struct perf_event *event;
	void *array;

	if (!settings.adopted || shared >= MAX_SHARED || !((settings.adopted & ~cpu->unshared) >> shared & 1))
		return false;
	array = find_counter(cpu, counter, &place);
	event = event_in(cpu, array, place);
	return !has_identity(event, settings.shared[shared % MAX_SHARED].identity) ||
	       !counts_this_whole_cpu(event);
}
