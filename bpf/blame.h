/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/*
 * Who held a CPU during a wait.
 *
 * Each CPU remembers its last owners. Level 0 has every change, which is exact. A long wait outlasts
 * that, so the further levels have the owner at each multiple of 2^16, 2^20, 2^24 and 2^28 ns. A wait
 * is split by the finest level that reaches back to its start, with an equal share for each point.
 */
#pragma once

#include "state.h"

#define LEVEL_SHIFT(level) ((level) ? 12 + 4 * (level) : 0)

static __always_inline struct wait_state *waits_of(struct cpu_state *cpu)
{
	return (void *)cpu + WAIT_STATE_OFFSET;
}

/* For global functions: before Linux 6.8, the verifier checks even those that a run never calls. */
static __always_inline struct cpu_state *cpu_with(enum wait_detail detail, u32 number)
{
	return wait_detail() >= detail ? cpu_at(number) : 0;
}

static __always_inline u64 *wait_words_of(u32 slot)
{
	u64 *row = bpf_map_lookup_elem(&rows, &slot);

	return row ? row + settings.wait_words : 0;
}

static __always_inline void add_wait_word(u32 slot, u64 word, u64 amount)
{
	u64 *words = wait_words_of(slot);

	if (words)
		add(&words[word], amount, settings.atomic_rows);
}

/* The first bucket of the table that is being filled. */
static __always_inline struct pair *pairs_of(struct cpu_state *cpu)
{
	return (struct pair *)((void *)cpu + PAIRS_OFFSET) + (waits_of(cpu)->table & 1) * PAIR_WAYS;
}

static __always_inline struct pair *bucket_in(struct pair *pairs, u64 key, u64 mask)
{
	/* The mask is in bytes, and keeps the bits that choose a bucket. */
	struct pair *bucket = (void *)pairs + (key * 0x9e3779b97f4a7c15 >> 40 & mask);

	barrier_var(bucket);
	return bucket;
}

/* A full bucket gives up its smallest pair, whose time stays in its row with no name. */
__noinline int add_pair_slowly(u32 number, u64 key, u64 ns)
{
	struct cpu_state *cpu = cpu_with(WAITS_CAUSES, number);
	struct pair *bucket, *least;

	if (!cpu)
		return 0;
	bucket = least = bucket_in(pairs_of(cpu), key, settings.pair_mask);
	for (int way = 0; way < PAIR_WAYS; way++) {
		if (bucket[way].key == key) {
			bucket[way].ns += ns;
			return 0;
		}
		if (bucket[way].ns < least->ns)
			least = &bucket[way];
	}
	if (least->ns && !(least->key & PAIR_SIBLING))
		add_wait_word(least->key >> 32, WAIT_DROPPED, least->ns);
	else if (least->ns && wait_detail() == WAITS_INTERFERENCE)
		add_wait_word(least->key >> 32, WAIT_SIBLING_DROPPED, least->ns);
	*least = (struct pair){ key, ns };
	return 0;
}

static __always_inline void add_pair_in(struct pair *pairs, u64 mask, u32 number, u64 key, u64 ns)
{
	struct pair *bucket = bucket_in(pairs, key, mask);

	if (likely(bucket->key == key))
		bucket->ns += ns;
	else
		add_pair_slowly(number, key, ns);
}

static __always_inline void add_pair(struct cpu_state *cpu, u32 number, u32 victim, u32 culprit, u64 ns)
{
	add_pair_in(pairs_of(cpu), settings.pair_mask, number, (u64)victim << 32 | culprit, ns);
}

static __always_inline struct past_owner *past_owner(struct wait_state *waits, u64 level, u64 position)
{
	struct past_owner *owner = &waits->past[level * PAST_OWNERS];

	/* Else the two offsets are joined with an OR, whose bounds Linux 5.10 does not know. */
	barrier_var(owner);
	owner += position % PAST_OWNERS;
	barrier_var(owner);
	return owner;
}

static __always_inline void push_owner(struct wait_state *waits, int level, u64 start, u32 slot)
{
	*past_owner(waits, level, ++waits->pushed[level]) = (struct past_owner){ start, slot };
}

/* Out of line: few slices hold a point of any level. */
static __noinline int push_sampled_owner(struct wait_state *waits, u64 since, u64 now, u32 slot)
{
	_Pragma("unroll") for (int level = 1; level < PAST_LEVELS; level++) {
		if (!((since ^ now) >> LEVEL_SHIFT(level)))
			break;
		if (past_owner(waits, level, waits->pushed[level])->slot != slot)
			push_owner(waits, level, since >> LEVEL_SHIFT(level), slot);
	}
	return 0;
}

/* Call it before the owner changes. */
static __always_inline void remember_owner(struct cpu_state *cpu, u64 now)
{
	struct wait_state *waits = waits_of(cpu);
	u64 since = waits->owner_since;

	waits->owner_since = now;
	push_owner(waits, 0, since, cpu->slot);
	if (unlikely((since ^ now) >> LEVEL_SHIFT(1)))
		push_sampled_owner(waits, since, now, cpu->slot);
}

/* With `measures`, it only adds up the victim's own time. */
static __always_inline void blame_owner(struct cpu_state *cpu, u32 number, u32 victim, u32 owner, u64 ns,
					bool measures)
{
	if (!measures)
		add_pair(cpu, number, victim, owner, ns);
	else if (owner == victim)
		waits_of(cpu)->own_time += ns;
}

/* One step back through a level, whose points each stand for `unit` ns. True at the end. */
__noinline int blame_step(u32 number, u64 victim_and_mode, u64 level_and_position, u64 first, u64 unit)
{
	u64 level = level_and_position >> 32, end, ns;
	struct cpu_state *cpu = cpu_with(WAITS_CAUSES, number);
	struct past_owner *owner;
	struct wait_state *waits;

	barrier_var(level);
	if (!cpu || level >= PAST_LEVELS)
		return true;
	waits = waits_of(cpu);
	owner = past_owner(waits, level, (u32)level_and_position);
	end = waits->walk_end;
	if (owner->start >= end)
		return false;
	ns = owner->start <= first ? waits->walk_left : (end - owner->start) * unit;
	waits->walk_left -= ns;
	waits->walk_end = owner->start;
	blame_owner(cpu, number, victim_and_mode >> 32, owner->slot, ns, victim_and_mode & 1);
	return !RELOAD(waits->walk_left);
}

/* Splits a time that ended before the open slice began. */
static __always_inline int blame_past(struct cpu_state *cpu, u32 number, u32 victim, u64 from, u64 to,
				      u32 measures)
{
	struct wait_state *waits = waits_of(cpu);
	u64 level = 0, first, points, position;

	_Pragma("unroll") for (int finer = 0; finer < PAST_LEVELS - 1; finer++)
		level += level == finer &&
			 past_owner(waits, finer, waits->pushed[finer] + 1)->start > from >> LEVEL_SHIFT(finer);
	waits->walk_left = level;
	level = RELOAD(waits->walk_left);
	first = from >> LEVEL_SHIFT(level);
	waits->walk_end = to >> LEVEL_SHIFT(level);
	waits->walk_left = to - from;
	points = waits->walk_end - first;
	position = waits->pushed[level % 8];
	if (level && !measures)
		add_wait_word(victim, WAIT_SAMPLED, to - from);
	_Pragma("nounroll") for (u32 back = 0; points && back < PAST_OWNERS; back++)
		if (blame_step(number, (u64)victim << 32 | measures, level << 32 | (u32)(position - back), first,
			       (to - from) / points))
			break;
	if (waits->walk_left)
		blame_owner(cpu, number, victim, PAIR_UNKNOWN, waits->walk_left, measures);
	return 0;
}

/* Charges a time for which `victim` waited on a CPU to those who held that CPU. */
__noinline int blame(u32 number, u32 victim, u64 from, u64 to, u32 measures)
{
	struct cpu_state *cpu = cpu_with(WAITS_CAUSES, number);
	u64 mask = settings.pair_mask, since, position, key;
	struct wait_state *waits;
	struct pair *pairs;

	if (!cpu || from >= to)
		return 0;
	waits = waits_of(cpu);
	if (unlikely(from < waits->horizon)) {
		u64 known_from = waits->horizon < to ? waits->horizon : to;

		blame_owner(cpu, number, victim, PAIR_UNKNOWN, known_from - from, measures);
		waits->walk_left = known_from;
		from = RELOAD(waits->walk_left);
	}
	since = waits->owner_since;
	position = waits->pushed[0];
	if (to > since)
		blame_owner(cpu, number, victim, cpu->slot, to - (from > since ? from : since), measures);
	if (from >= since || from >= to)
		return 0;
	if (unlikely(measures || to < since || past_owner(waits, 0, position + 1)->start > from))
		return blame_past(cpu, number, victim, from, to < since ? to : since, measures);

	/* The usual case of `blame_past`, at a third of the instructions. */
	pairs = pairs_of(cpu);
	key = (u64)victim << 32;
	waits->walk_end = since;
	_Pragma("nounroll") for (int back = 0; back < PAST_OWNERS; back++) {
		struct past_owner *owner = past_owner(waits, 0, position - back);
		u64 start = owner->start, end = RELOAD(waits->walk_end);

		if (start <= from) {
			add_pair_in(pairs, mask, number, key | owner->slot, end - from);
			break;
		}
		waits->walk_end = start;
		add_pair_in(pairs, mask, number, key | owner->slot, end - start);
	}
	return 0;
}

/* Notes for how long the owner has run beside the sibling's. Whichever side changes first does so. */
static __noinline int note_overlap(struct cpu_state *cpu, u64 now)
{
	struct wait_state *waits = waits_of(cpu);
	struct cpu_state *sibling = cpu_at(waits->sibling - 1);
	u64 from = waits->overlap_since;

	waits->overlap_since = now;
	if (!sibling || !sibling->enabled || !cpu->enabled)
		return 0;
	if (waits_of(sibling)->overlap_since > from)
		from = waits_of(sibling)->overlap_since;
	if (now > from)
		add_pair(cpu, cpu->number, cpu->slot, PAIR_SIBLING | sibling->slot, now - from);
	return 0;
}
