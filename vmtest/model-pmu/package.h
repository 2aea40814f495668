/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* The PMUs of a whole package: two memory controllers and an energy meter. They count at fixed rates. */
#pragma once

#include <linux/sched/clock.h>
#include <linux/topology.h>

#include "counter.h"
#include "sysfs.h"

#define EVENTS_OF_A_PACKAGE_PMU 2

struct package_pmu {
	struct pmu pmu;
	const char *name;
	const struct attribute_group **directories;
	struct {
		u64 code, count_in_1_us;
	} events[EVENTS_OF_A_PACKAGE_PMU];
};

static int first_cpu_of_package(int cpu)
{
	return cpumask_first(topology_core_cpumask(cpu));
}

static int init_package_event(struct perf_event *event)
{
	struct package_pmu *package = container_of(event->pmu, struct package_pmu, pmu);

	if (event->attr.type != event->pmu->type)
		return -ENOENT;
	if (event->cpu < 0 || is_sampling_event(event))
		return -EINVAL;
	/* As in Intel's drivers, any CPU will do. A tool that opens the event on each one counts too much. */
	event->cpu = first_cpu_of_package(event->cpu);
	for (int i = 0; i < EVENTS_OF_A_PACKAGE_PMU; i++) {
		if (package->events[i].code == event->attr.config) {
			event->hw.config_base = package->events[i].count_in_1_us;
			return 0;
		}
	}
	return -EINVAL;
}

static u64 package_value(struct perf_event *event)
{
	return local_clock() * event->hw.config_base / NSEC_PER_USEC;
}

static void start_package_event(struct perf_event *event, int flags)
{
	start_at(event, package_value(event));
}

static void read_package_event(struct perf_event *event)
{
	advance_to(event, package_value(event));
}

static struct cpumask first_cpus;

static ssize_t cpumask_show(struct device *device, struct device_attribute *file, char *page)
{
	return sysfs_emit(page, "%*pbl\n", cpumask_pr_args(&first_cpus));
}

static DEVICE_ATTR_RO(cpumask);
static struct attribute *package_files[] = { &dev_attr_cpumask.attr, NULL };

static struct attribute *package_formats[] = {
	TEXT_FILE("event", "config:0-7"),
	TEXT_FILE("umask", "config:8-15"),
	NULL,
};

#define SCALED_EVENT(name, terms, scale, unit) \
	TEXT_FILE(name, terms), TEXT_FILE(name ".scale", scale), TEXT_FILE(name ".unit", unit)

/* A count is one line of 64 bytes. */
static struct attribute *memory_events[] = {
	SCALED_EVENT("cas_count_read", "event=0x04,umask=0x03", "6.103515625e-5", "MiB"),
	SCALED_EVENT("cas_count_write", "event=0x04,umask=0x0c", "6.103515625e-5", "MiB"),
	NULL,
};

/* A joule is 2^32 counts. */
static struct attribute *energy_events[] = {
	SCALED_EVENT("energy-pkg", "event=0x02", "2.3283064365386962890625e-10", "Joules"),
	SCALED_EVENT("energy-ram", "event=0x03", "2.3283064365386962890625e-10", "Joules"),
	NULL,
};

#define WATTS(watts) ((watts) * (1ULL << 32) / USEC_PER_SEC)

#define PACKAGE_DIRECTORIES(events)                                                     \
	(const struct attribute_group *[]){                                             \
		&(struct attribute_group){ .attrs = package_files },                    \
		&(struct attribute_group){ .name = "format", .attrs = package_formats }, \
		&(struct attribute_group){ .name = "events", .attrs = events },         \
		NULL,                                                                   \
	}

static struct package_pmu package_pmus[] = {
	{
		.name = "uncore_imc_0",
		.directories = PACKAGE_DIRECTORIES(memory_events),
		.events = { { 0x304, 100 }, { 0xc04, 10 } },
	},
	{
		.name = "uncore_imc_1",
		.directories = PACKAGE_DIRECTORIES(memory_events),
		.events = { { 0x304, 200 }, { 0xc04, 20 } },
	},
	{
		.name = "power",
		.directories = PACKAGE_DIRECTORIES(energy_events),
		.events = { { 0x02, WATTS(20) }, { 0x03, WATTS(5) } },
	},
};

static int register_package_pmus(void)
{
	int cpu, error = 0;

	for_each_online_cpu(cpu)
		cpumask_set_cpu(first_cpu_of_package(cpu), &first_cpus);
	for (int i = 0; i < ARRAY_SIZE(package_pmus) && !error; i++) {
		struct package_pmu *package = &package_pmus[i];

		package->pmu = (struct pmu){
			.module = THIS_MODULE,
			.capabilities = PERF_PMU_CAP_NO_EXCLUDE,
			.task_ctx_nr = perf_invalid_context,
			.attr_groups = package->directories,
			.event_init = init_package_event,
			.add = add_event,
			.del = stop_event,
			.start = start_package_event,
			.stop = stop_event,
			.read = read_package_event,
		};
		error = perf_pmu_register(&package->pmu, package->name, -1);
	}
	return error;
}
