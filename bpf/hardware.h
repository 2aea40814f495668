/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* Reading the counters that can be multiplexed, which is most of the cost of a cut. */
#pragma once

#include "counters.h"
#include "overhead.h"

/* No event has this stamp, so the next read asks the kernel for the times. */
#define NO_STAMP (1ULL << 63)
#define RATE_BITS 20

static __always_inline bool has_timed_counters(void)
{
	return WITH_HARDWARE && settings.untimed_end < settings.counters;
}

static __always_inline bool has_cap(void)
{
	return settings.overhead_share;
}

static __always_inline u64 *timed_words(u64 *row)
{
	return row + WORD_COUNTERS + settings.untimed_end;
}

/* Asks the kernel for the count and the times. Gives for how much of `span` the event had a counter. */
static __always_inline u64 read_with_times(struct counter_state *counter, void *array, u32 place, u64 span,
					   u64 stamp)
{
	struct bpf_perf_event_value value;
	int state = EVENT_FIELD(counter->event, state);
	long error = bpf_perf_event_read_value(array, place, &value, sizeof(value));
	s64 missed = value.enabled - value.running - counter->missed;
	u64 is_off;

	counter->stamp = NO_STAMP;
	if (error) {
		read_failed(error);
		return 0;
	}
	counter->count = value.counter;
	counter->missed += missed;
	is_off = sign_of(state);
	stamp ^= sign_of(state - PERF_EVENT_STATE_ACTIVE);
	counter->stamp = (stamp & ~is_off) | (NO_STAMP & is_off);
	/* The kernel's times are on another clock, and were taken a moment after ours. */
	return less(span, less(missed, 0)) & ~is_off;
}

/*
 * The kernel stamps an event whenever it gains or loses its counter. While the stamp stays, the
 * event has had one all the time, or none, and the times need not be read.
 */
static __always_inline u64 read_counter(struct cpu_state *cpu, struct counter_state *counter, u32 number,
					u64 span, bool skips_read)
{
	u64 stamp = EVENT_FIELD(counter->event, tstamp), count;
	u32 place;
	void *array = find_counter(cpu, number, &place);

	if (likely(stamp == counter->stamp)) {
		if (skips_read)
			return span;
		count = bpf_perf_event_read(array, place);
		if (likely(count < (u64)-MAX_ERRNO)) {
			counter->count = count;
			return span;
		}
	} else if (~stamp == counter->stamp &&
		   EVENT_FIELD(counter->event, state) == PERF_EVENT_STATE_INACTIVE) {
		counter->missed += span;
		return 0;
	}
	return read_with_times(counter, array, place, span, stamp);
}

static __always_inline u64 *extra_words(u64 *row)
{
	return timed_words(row) + (settings.counters - settings.untimed_end) * TIMED_WORDS;
}

/* Reads one timed counter, and adds it to the owner. Global, so that the verifier checks it once. */
__noinline int charge_counter(u32 cpu_number, u64 position)
{
	u64 first = settings.untimed_end, *row, *words, *counts, before, growth, running, number;
	struct cpu_state *cpu = cpu_at(cpu_number);
	bool atomic = settings.atomic_rows, is_user;
	struct counter_state *counter;
	struct hardware_cut *cut;

	if (!cpu || !has_timed_counters() || position >= settings.counters - first)
		return 0;
	number = first + position;
	counter = &cpu->counter[number];
	cut = &cpu->cut;
	row = bpf_map_lookup_elem(&rows, &cpu->slot);
	/* Without an event, it is another kind of core's. */
	if (!row || !counter->event)
		return 0;
	is_user = settings.has_user_events && settings.user_events[number / 64] >> number % 64 & 1;
	before = counter->count;
	running = read_counter(cpu, counter, number, cut->since_read, is_user && cut->skips_user_reads);
	growth = counter->count - before;
	if (has_cap()) {
		u64 own = less(running, cut->since_read - cut->elapsed), *sample = row;
		u32 discard = slot_of(cpu, ROW_DISCARD);

		if (cut->is_unread)
			sample = bpf_map_lookup_elem(&rows, &discard) ?: row;
		sample = extra_words(sample) + position * EXTRA_WORDS;
		add(&sample[EXTRA_COUNT], growth * cut->extra_weight, atomic);
		add(&sample[EXTRA_RUNNING], running * cut->extra_weight, atomic);
		if (cut->is_unread) {
			counter->unread_rate = (growth << RATE_BITS) / (running | 1);
			return 0;
		}
		/* A long slice may have begun unread, a moment after the last read. */
		growth = less(growth, (running - own) * counter->unread_rate >> RATE_BITS);
		running = own;
	}
	words = timed_words(row) + position * TIMED_WORDS;
	add(&words[TIMED_ENABLED], cut->elapsed, atomic);
	add(&words[TIMED_MISSED], cut->elapsed - running, atomic);
	counts = is_user ? bpf_map_lookup_elem(&rows, &cut->user_slot) : row;
	if (counts)
		add(timed_words(counts) + position * TIMED_WORDS, growth, atomic);
	return 0;
}

/* True if each event had a counter when it was last read, and still has. No read can then fail. */
static __always_inline bool are_steady(const struct counter_state *counter, u32 type)
{
	for (u32 left = settings.steady_counters; left; left--, counter++)
		if (EVENT_FIELD_AS(type, counter->event, tstamp) != counter->stamp)
			return false;
	return true;
}

/* The same for the usual case, at a third of the instructions: shared counters that are steady. */
static __noinline int charge_steady_counters(struct counter_state *counter, u64 *words, u64 elapsed)
{
	u32 place = bpf_get_smp_processor_id();
	u64 now;

#define READ_STEADY(n)                                                         \
	now = bpf_perf_event_read(&shared_##n, place);                         \
	if (likely(now < (u64)-MAX_ERRNO)) {                                   \
		bool atomic = settings.atomic_rows;                            \
                                                                               \
		charge(&words[n * TIMED_WORDS], &counter[n].count, now, atomic); \
		add(&words[n * TIMED_WORDS + TIMED_ENABLED], elapsed, atomic); \
	}                                                                      \
	if (settings.steady_counters == n + 1)                                 \
		return 0;
	EACH_SHARED(READ_STEADY)
	return 0;
}

static __always_inline void charge_unread_time(struct cpu_state *cpu, u64 *row, u64 elapsed)
{
	u64 *words = timed_words(row), *extra = extra_words(row), end = settings.counters;

	for (u64 i = settings.untimed_end; i < end; i++, words += TIMED_WORDS, extra += EXTRA_WORDS) {
		/* A kernel address has its top bit set. */
		u64 time = elapsed & sign_of(cpu->counter[i].event);

		add(&words[TIMED_ENABLED], time, settings.atomic_rows);
		add(&extra[EXTRA_UNREAD], time, settings.atomic_rows);
	}
}

/* Applies the cap. False if this cut reads nothing. */
static __always_inline bool weigh(struct cpu_state *cpu, struct hardware_cut *cut, u64 *row, u64 now)
{
	bool is_long = cut->elapsed >= 2 * cpu->longest_unread;

	cut->is_unread = cpu->skips_reads && !is_long;
	cut->extra_weight = is_long ? 0 : cpu->extra_weight;
	cut->since_read = now - cpu->last_read;
	choose_reading(cpu, now, cut->elapsed);
	if (cut->is_unread) {
		charge_unread_time(cpu, row, cut->elapsed);
		if (cpu->skips_reads && cut->since_read < cpu->longest_unread)
			return false;
		cut->extra_weight = 1;
	}
	cpu->last_read = now;
	return true;
}

/*
 * Events that exclude the kernel are not read on the way into the idle task. If the same row comes
 * back afterwards, they are not read then either.
 */
static __always_inline void plan_user_reads(struct cpu_state *cpu, struct hardware_cut *cut, u32 next,
					    bool to_idle)
{
	bool reads_all = !has_cap() || (!cut->extra_weight && !cpu->extra_weight && cut->since_read == cut->elapsed);
	u32 slot = cpu->slot_before_idle - 1;

	if (cpu->slot_before_idle) {
		cut->user_slot = slot;
		cut->skips_user_reads = reads_all && next == slot;
	} else {
		cut->user_slot = cpu->slot;
		cut->skips_user_reads = reads_all && to_idle;
	}
	cpu->slot_before_idle = to_idle && cut->skips_user_reads ? cpu->slot + 1 : 0;
}

/* Adds the hardware counts of the open slice to `row`, the owner's. */
static __noinline int cut_hardware(struct cpu_state *cpu, u64 *row, u64 now, u32 next, bool to_idle)
{
	u64 timed = settings.counters - settings.untimed_end;
	struct hardware_cut *cut = &cpu->cut;

	cut->elapsed = cut->since_read = now - cpu->last_hardware_cut;
	cpu->last_hardware_cut = now;
	if (has_cap() && !weigh(cpu, cut, row, now))
		return 0;
	if (settings.has_user_events)
		plan_user_reads(cpu, cut, next, to_idle);
	for (u64 position = 0; position < timed; position++)
		charge_counter(cpu->number, position);
	if (has_cap())
		pay_for_reads(cpu, now);
	return 0;
}

/*
 * Does the work of `cut_hardware` in the usual case, and otherwise nothing. `counter` and `words`
 * are those of the first timed counter.
 */
static __always_inline bool try_steady_cut(struct cpu_state *cpu, struct counter_state *counter, u64 *words,
					   u32 type, bool to_idle)
{
	u64 now, elapsed;

	if (cpu->unshared | cpu->extra_weight)
		return false;
	if (settings.has_user_events && (to_idle || cpu->slot_before_idle))
		return false;
	if (!(type ? are_steady(counter, type) : are_steady(counter, 0)))
		return false;
	now = cpu->baseline[WORD_TIME];
	elapsed = now - cpu->last_hardware_cut;
	cpu->last_hardware_cut = now;
	charge_steady_counters(counter, words, elapsed);
	if (has_cap()) {
		choose_reading(cpu, now, elapsed);
		cpu->last_read = now;
		pay_for_reads(cpu, now);
	}
	return true;
}

/* For a CPU that is being enabled, whose events may be new. Its next cut reads them all. */
static __always_inline void find_events(struct cpu_state *cpu)
{
	u64 end = settings.counters;

	for (u64 i = 0; i < end; i++) {
		u64 event = find_event(cpu, i);

		cpu->counter[i].event = event;
		/* `NO_STAMP`, or for no event 0, which is what a load through its address gives. */
		cpu->counter[i].stamp = event & NO_STAMP;
	}
	cpu->skips_reads = cpu->extra_weight = 0;
	cpu->last_read = cpu->last_hardware_cut;
	cpu->slot_before_idle = 0;
}
