/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* The files in which a PMU describes itself. */
#pragma once

#include <linux/perf_event.h>

static ssize_t show_text(struct device *device, struct device_attribute *file, char *page)
{
	return sysfs_emit(page, "%s\n", container_of(file, struct perf_pmu_events_attr, attr)->event_str);
}

/* A file that holds one fixed line. */
#define TEXT_FILE(file_name, text)                                                            \
	(&(struct perf_pmu_events_attr){                                                      \
		.attr = { .attr = { .name = file_name, .mode = 0444 }, .show = show_text },   \
		.event_str = text,                                                            \
	}.attr.attr)

/* The PMU whose directory this is. */
static struct pmu *pmu_of(struct device *device)
{
	return dev_get_drvdata(device);
}
