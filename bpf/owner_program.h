/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* A CPU belongs to the target while it runs the watched BPF program. */
#pragma once

#include "account.h"

static __always_inline u32 slot_of_program(const struct cpu_state *cpu)
{
	return slot_of(cpu, cpu->depth ? ROW_MAIN : ROW_UNWATCHED);
}

static __always_inline int change_depth(int change)
{
	struct cpu_state *cpu = this_cpu();

	if (!cpu)
		return 0;
	if (!begin_cut(cpu)) {
		if (change > 0)
			lose(LOSS_SKIPPED);
		return 0;
	}
	/* A run that was under way at the attach has no entry. */
	if (change > 0 || cpu->depth)
		cpu->depth += change;
	if (cpu->enabled)
		hand_over(cpu, slot_of_program(cpu), true);
	end_cut(cpu);
	return 0;
}

SEC("fentry")
int ktally_enter(u64 *arguments)
{
	return change_depth(1);
}

SEC("fexit")
int ktally_leave(u64 *arguments)
{
	return change_depth(-1);
}
