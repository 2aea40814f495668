/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* A CPU belongs to the target while it runs the watched BPF program. */
#pragma once

#include "account.h"

static __always_inline u32 slot_of_program(const struct cpu_state *cpu)
{
	return slot_of(cpu, cpu->in_program ? ROW_MAIN : ROW_UNWATCHED);
}

/* A flag and not a depth, so that one skipped run cannot leave a CPU inside for good. */
static __always_inline int set_in_program(bool inside)
{
	struct cpu_state *cpu = this_cpu();

	if (!cpu)
		return 0;
	if (!begin_cut(cpu)) {
		if (inside)
			lose(LOSS_SKIPPED);
		return 0;
	}
	cpu->in_program = inside;
	if (cpu->enabled)
		hand_over(cpu, slot_of_program(cpu), true);
	end_cut(cpu);
	return 0;
}

SEC("fentry")
int ktally_enter(u64 *arguments)
{
	return set_in_program(true);
}

SEC("fexit")
int ktally_leave(u64 *arguments)
{
	return set_in_program(false);
}
