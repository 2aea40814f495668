/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/*
 * The cap on the time that a CPU spends reading hardware counters.
 *
 * Each read adds its duration to the CPU's debt, and passing time pays that off at the permitted
 * share. While the debt is small, every slice is read. Beyond that, slices are read in short runs,
 * each chosen at random before it begins, and less often as the debt grows. A slice that had one
 * chance in N counts N times in its row's sample, so the sample favours no task and no phase.
 *
 * The counters are also read whenever they have gone unread for a while. So a long slice always
 * ends with a read and needs no sampling, and the total of the unread slices is known.
 */
#pragma once

#include "state.h"

/* A run takes one read more than it has slices. */
#define RUN_SLICES 8
#define RUN_NS 1000000
/* In steps of debt. Each further step halves the chance of being read. */
#define FREE_STEPS 10
#define MOST_HALVINGS 20
/* A hypervisor can stop the CPU in the middle of a read, which is not the read's cost. */
#define LONGEST_READ_NS 100000

/* Decides whether the slice that begins is read, once the last one has taken `elapsed`. */
static __always_inline void choose_reading(struct cpu_state *cpu, u64 now, u64 elapsed)
{
	u64 paid = (elapsed * settings.overhead_share) >> OVERHEAD_SHARE_BITS;
	u64 steps;

	cpu->debt -= paid < cpu->debt ? paid : cpu->debt;
	if (++cpu->run_slices < RUN_SLICES && now - cpu->run_start < RUN_NS)
		return;
	cpu->run_slices = 0;
	cpu->run_start = now;
	steps = cpu->debt / settings.debt_step_ns;
	if (steps <= FREE_STEPS) {
		cpu->extra_weight = 0;
		cpu->skips_reads = 0;
		return;
	}
	steps -= FREE_STEPS;
	cpu->extra_weight = (1 << (steps < MOST_HALVINGS ? steps : MOST_HALVINGS)) - 1;
	cpu->skips_reads = bpf_get_prandom_u32() & cpu->extra_weight;
}

static __always_inline void pay_for_reads(struct cpu_state *cpu, u64 start)
{
	u64 cost = bpf_ktime_get_ns() - start;
	u64 most = LONGEST_READ_NS * (u64)(settings.counters - settings.untimed_end);

	cost = cost < most ? cost : most;
	cpu->longest_unread = cost * settings.unread_factor;
	cpu->debt += cost;
	cpu->read_ns += cost;
}
