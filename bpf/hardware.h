/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* Reading the counters that can be multiplexed, which is most of the cost of a cut. */
#pragma once

#include "counters.h"
#include "overhead.h"

/* No event has this stamp, so the next read asks the kernel for the times. */
#define NO_STAMP (1ULL << 63)
#define RATE_BITS 20

/* What a cut does with the counters. The verifier drops what a run's settings rule out. */
struct hardware_cut {
	u64 *row;
	/* For the counts of events that exclude the kernel, and so do not grow in the idle task. */
	u64 *user_row;
	bool skips_user_reads;
	/* The slice's length, and the time since the last read, which is longer if reads were skipped. */
	u64 elapsed;
	u64 since_read;
	/* Under a cap: the row whose sample takes the growth, and how many times. */
	u64 *sample_row;
	u64 extra_weight;
	/* Set if the slice is one of the unread ones, whose common total is read now. */
	bool is_unread;
};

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
static __noinline u64 read_with_times(struct cpu_state *cpu, struct counter_state *counter, u32 number,
				      u64 span, u64 stamp)
{
	struct bpf_perf_event_value value;
	u32 place;
	void *array = find_counter(cpu, number, &place);
	int state = EVENT_FIELD(counter->event, state);
	long error = bpf_perf_event_read_value(array, place, &value, sizeof(value));
	s64 missed = value.enabled - value.running - counter->missed;

	counter->stamp = NO_STAMP;
	if (error) {
		read_failed(error);
		return 0;
	}
	counter->count = value.counter;
	counter->missed += missed;
	if (state < PERF_EVENT_STATE_INACTIVE)
		return 0;
	counter->stamp = state == PERF_EVENT_STATE_ACTIVE ? stamp : ~stamp;
	/* The kernel's times are on another clock, and were taken a moment after ours. */
	if (missed < 0)
		return span;
	return (u64)missed < span ? span - missed : 0;
}

/*
 * The kernel stamps an event whenever it gains or loses its counter. While the stamp stays, the
 * event has had one all the time, or none, and the times need not be read.
 */
static __always_inline u64 read_counter(struct cpu_state *cpu, struct counter_state *counter, u32 number,
					u64 span, bool skips_read)
{
	u64 stamp = EVENT_FIELD(counter->event, tstamp), count;
	void *array;
	u32 place;

	if (likely(stamp == counter->stamp)) {
		if (skips_read)
			return span;
		array = find_counter(cpu, number, &place);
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
	return read_with_times(cpu, counter, number, span, stamp);
}

static __always_inline u64 *extra_words(u64 *row)
{
	return timed_words(row) + (settings.counters - settings.untimed_end) * TIMED_WORDS;
}

static __always_inline u64 less(u64 amount, u64 part)
{
	s64 rest = amount - part;

	return rest & ~(rest >> 63);
}

static __always_inline void charge_counters(struct cpu_state *cpu, const struct hardware_cut *cut)
{
	u64 first = settings.untimed_end, end = settings.counters;
	u64 *words = timed_words(cut->row), *user_words = timed_words(cut->user_row);
	u64 *sample = extra_words(cut->sample_row);
	bool atomic = settings.atomic_rows;

	for (u64 i = first; i < end; i++, words += TIMED_WORDS, user_words += TIMED_WORDS, sample += EXTRA_WORDS) {
		struct counter_state *counter = &cpu->counter[i];
		bool is_user = settings.has_user_events && settings.user_events[i / 64] >> i % 64 & 1;
		u64 before = counter->count, growth, running;

		/* The event is another kind of core's. */
		if (!counter->event)
			continue;
		running = read_counter(cpu, counter, i, cut->since_read, is_user && cut->skips_user_reads);
		growth = counter->count - before;
		if (has_cap()) {
			u64 own = less(running, cut->since_read - cut->elapsed);

			add(&sample[EXTRA_COUNT], growth * cut->extra_weight, atomic);
			add(&sample[EXTRA_RUNNING], running * cut->extra_weight, atomic);
			if (cut->is_unread) {
				counter->unread_rate = (growth << RATE_BITS) / (running | 1);
				continue;
			}
			/* A long slice may have begun unread, a moment after the last read. */
			growth = less(growth, (running - own) * counter->unread_rate >> RATE_BITS);
			running = own;
		}
		add(is_user ? user_words : words, growth, atomic);
		add(&words[TIMED_ENABLED], cut->elapsed, atomic);
		add(&words[TIMED_MISSED], cut->elapsed - running, atomic);
	}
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
		/* A kernel address has its top bit set. The verifier would follow a branch for each counter. */
		u64 time = elapsed & (s64)cpu->counter[i].event >> 63;

		add(&words[TIMED_ENABLED], time, settings.atomic_rows);
		add(&extra[EXTRA_UNREAD], time, settings.atomic_rows);
	}
}

/* Applies the cap. False if this cut reads nothing. */
static __always_inline bool weigh(struct cpu_state *cpu, struct hardware_cut *cut, u64 now)
{
	bool is_long = cut->elapsed >= 2 * cpu->longest_unread;
	u32 discard = slot_of(cpu, ROW_DISCARD);

	cut->is_unread = cpu->skips_reads && !is_long;
	cut->extra_weight = is_long ? 0 : cpu->extra_weight;
	cut->since_read = now - cpu->last_read;
	choose_reading(cpu, now, cut->elapsed);
	if (cut->is_unread) {
		charge_unread_time(cpu, cut->row, cut->elapsed);
		if (cpu->skips_reads && cut->since_read < cpu->longest_unread)
			return false;
		cut->sample_row = bpf_map_lookup_elem(&rows, &discard);
		cut->extra_weight = 1;
	}
	cpu->last_read = now;
	return cut->sample_row;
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
		cut->user_row = bpf_map_lookup_elem(&rows, &slot) ?: cut->row;
		cut->skips_user_reads = reads_all && next == slot;
	} else {
		cut->skips_user_reads = reads_all && to_idle;
	}
}

/* Adds the hardware counts of the open slice to `row`, the owner's. */
static __noinline int cut_hardware(struct cpu_state *cpu, u64 *row, u64 now, u32 next, bool to_idle)
{
	u64 elapsed = now - cpu->last_hardware_cut;
	struct hardware_cut cut = {
		.row = row, .user_row = row, .sample_row = row, .elapsed = elapsed, .since_read = elapsed
	};

	cpu->last_hardware_cut = now;
	if (has_cap() && !weigh(cpu, &cut, now))
		return 0;
	if (settings.has_user_events)
		plan_user_reads(cpu, &cut, next, to_idle);
	charge_counters(cpu, &cut);
	if (settings.has_user_events)
		cpu->slot_before_idle = to_idle && cut.skips_user_reads ? cpu->slot + 1 : 0;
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
