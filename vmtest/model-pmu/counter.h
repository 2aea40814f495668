/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* Turns a value that always grows into a count that grows while its event is started. */
#pragma once

#include <linux/perf_event.h>

static void start_at(struct perf_event *event, u64 value)
{
	local64_set(&event->hw.prev_count, value);
	event->hw.state = 0;
}

static void advance_to(struct perf_event *event, u64 value)
{
	if (!(event->hw.state & PERF_HES_STOPPED))
		local64_add(value - local64_xchg(&event->hw.prev_count, value), &event->count);
}

static void stop_event(struct perf_event *event, int flags)
{
	event->pmu->read(event);
	event->hw.state = PERF_HES_STOPPED;
}

static int add_event(struct perf_event *event, int flags)
{
	event->hw.state = PERF_HES_STOPPED;
	if (flags & PERF_EF_START)
		event->pmu->start(event, flags);
	return 0;
}
