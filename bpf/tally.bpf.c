// SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only)
/*
 * At any moment each CPU has one owner. When that changes, the counters are read once and their
 * growth is added to the outgoing owner's row. Each `owner_*.h` has the hooks for one kind of owner.
 */
#include "account.h"
#include "adopted.h"
#include "open_waits.h"
#include "owner_cgroup.h"
#include "owner_program.h"
#include "owner_task.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";

/* Only types that a global has reach BTF, and so the generated Rust. */
struct exported_types {
	enum limit limit;
	enum kernel_function kernel_function;
	enum owner_kind owner_kind;
	enum local_row local_row;
	enum word word;
	enum timed_word timed_word;
	enum extra_word extra_word;
	enum mode_word mode_word;
	enum wait_detail wait_detail;
	enum wait_word wait_word;
	enum pair_mark pair_mark;
	enum cpu_offset cpu_offset;
	enum loss loss;
	enum tag tag;
	enum flush_result flush_result;
	enum message_kind message_kind;
	struct flush_request flush_request;
	struct message message;
	struct process_message process_message;
	struct posted_move posted_move;
	struct cpu_state *cpu_state;
	struct wait_state *wait_state;
	struct pair pair;
} exported_types;

static __always_inline u32 slot_of_current(struct cpu_state *cpu)
{
	switch (settings.owner) {
	case OWNER_CGROUP:
		return enter_current_cgroup(cpu);
	case OWNER_TASK:
		return slot_of(cpu, row_of_task(bpf_get_current_task()));
	case OWNER_PROGRAM:
		return slot_of_program(cpu);
	default:
		return slot_of(cpu, ROW_MAIN);
	}
}

/* A CPU that goes offline can no longer be flushed, so it closes its slice on the way. */
static __always_inline void cut_before_leaving(struct cpu_state *cpu)
{
	if (!begin_cut(cpu))
		return;
	if (cpu->enabled)
		cold_cut(cpu, cpu->slot);
	end_cut(cpu);
}

/*
 * User space runs this on each CPU in turn. It closes the open slice and only then sets the CPU's
 * `enabled` flag, so no slice straddles a delay or a pause. It doubles as the hotplug hook, because
 * each further program takes milliseconds to verify.
 */
SEC("raw_tp/cpuhp_enter")
int ktally_flush(struct flush_request *request)
{
	u32 enable = request->enable, check = request->check, waits_age = request->waits_age;
	struct cpu_state *cpu = this_cpu();

	if (!cpu || cpu->busy)
		return FLUSH_BUSY;
	if (settings.owner == OWNER_CGROUP)
		take_moves(cpu);
	if (request->mark != REQUEST_MARK) {
		cut_before_leaving(cpu);
		return FLUSH_DONE;
	}
	if (wait_detail() && waits_age) {
		if (!charge_listed_waits(cpu))
			return FLUSH_AGAIN;
		if (!take_wait_lock(waits_of(cpu)))
			return FLUSH_BUSY;
	}
	cpu->busy = 1;
	barrier();
	if (!cpu->enabled) {
		cpu->number = bpf_get_smp_processor_id();
		cpu->local_base = request->local_base;
		cpu->shard_base = request->shard_base;
		cpu->unshared = request->unshared;
		cpu->counter_base = bpf_get_smp_processor_id() * settings.counters;
		cpu->slot = slot_of(cpu, ROW_DISCARD);
		find_events(cpu);
	}
	if (cpu->enabled || enable) {
		bool hooks_switches = settings.owner == OWNER_CGROUP || settings.owner == OWNER_TASK;
		u32 slot;

		/* Before the lookup: whoever moves the task from then on finds it here. */
		if (!cpu->enabled)
			cpu->task = bpf_get_current_task();
		slot = slot_of_current(cpu);
		if (hooks_switches && cpu->task != bpf_get_current_task())
			claim_slice(cpu, slot);
		cold_cut(cpu, slot);
	}
	if (wait_detail() && !cpu->enabled && enable)
		start_counting_waits(cpu);
	/* Read again, or the verifier would check the cut once with an age and once without. */
	waits_age = *(volatile u32 *)&request->waits_age;
	if (wait_detail() && waits_age) {
		if (cpu->enabled)
			swap_tables(cpu, (waits_age - 1) * 1000ULL);
		drop_wait_lock(waits_of(cpu));
	}
	cpu->task = enable ? bpf_get_current_task() : 0;
	cpu->enabled = enable;
	barrier();
	cpu->busy = 0;
	if (check && (is_dead(cpu, check - 1) || (WITH_HARDWARE && is_other_event(cpu, check - 1))))
		return FLUSH_DEAD_COUNTER;
	return FLUSH_DONE;
}
