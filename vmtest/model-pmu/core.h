/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* The PMU of the cores: a few counters, and events with Intel's codes. */
#pragma once

#include <linux/moduleparam.h>

#include "counter.h"
#include "sysfs.h"
#include "work.h"

static unsigned int general = 8;
static bool fixed, watchdog, topdown, hybrid, stuck;
module_param(general, uint, 0644);
MODULE_PARM_DESC(general, "Counters that take any event");
module_param(fixed, bool, 0444);
MODULE_PARM_DESC(fixed, "Cycles and instructions have a further counter each");
module_param(watchdog, bool, 0644);
MODULE_PARM_DESC(watchdog, "The NMI watchdog holds a counter for cycles");
module_param(topdown, bool, 0444);
MODULE_PARM_DESC(topdown, "The first kind of core has slots and the top-down events");
module_param(hybrid, bool, 0444);
MODULE_PARM_DESC(hybrid, "The upper half of the CPUs are a second kind of core");
module_param(stuck, bool, 0644);
MODULE_PARM_DESC(stuck, "The counters run but stay at zero");

static int show_statistic(char *page, const struct kernel_param *parameter)
{
	return sysfs_emit(page, "%d\n", atomic_read(parameter->arg));
}

static const struct kernel_param_ops statistic_ops = { .get = show_statistic };

#define STATISTIC(name)       \
	static atomic_t name; \
	module_param_cb(name, &statistic_ops, &name, 0444)

/* Events that are open, and those of them that exclude guests. */
STATISTIC(live);
STATISTIC(guest_excluded);
/* Events that have a counter now, on any CPU. */
STATISTIC(counting);
/* How often an event was given a counter, and how often a counter was read. */
STATISTIC(adds);
STATISTIC(reads);

enum code {
	CODE_CYCLES = 0x3c,
	CODE_INSTRUCTIONS = 0xc0,
	CODE_BRANCHES = 0xc4,
	CODE_BRANCH_MISSES = 0xc5,
	CODE_CACHE_REFERENCES = 0x4f2e,
	CODE_CACHE_MISSES = 0x412e,
	CODE_SLOTS = 0x400,
	CODE_RETIRING = 0x8000,
	CODE_BAD_SPECULATION = 0x8100,
	CODE_FRONTEND_BOUND = 0x8200,
	CODE_BACKEND_BOUND = 0x8300,
	CODE_LAST_METRIC = 0x8700,
	/* Added to the kernel's number for a generic cache event. */
	CODE_CACHE_EVENTS = 1 << 20,
};

static const u64 generic_codes[] = {
	[PERF_COUNT_HW_CPU_CYCLES] = CODE_CYCLES,
	[PERF_COUNT_HW_INSTRUCTIONS] = CODE_INSTRUCTIONS,
	[PERF_COUNT_HW_CACHE_REFERENCES] = CODE_CACHE_REFERENCES,
	[PERF_COUNT_HW_CACHE_MISSES] = CODE_CACHE_MISSES,
	[PERF_COUNT_HW_BRANCH_INSTRUCTIONS] = CODE_BRANCHES,
	[PERF_COUNT_HW_BRANCH_MISSES] = CODE_BRANCH_MISSES,
};

/* A top-down metric: a share of the slots, which takes no counter. */
static bool is_metric(u64 code)
{
	return !(code & 0xff) && code >= CODE_RETIRING && code <= CODE_LAST_METRIC;
}

static enum measure measure_of(u64 code)
{
	return code == CODE_CYCLES || code == CODE_SLOTS || is_metric(code) ? CYCLES : INSTRUCTIONS;
}

/* At the usual pace. */
static u64 count_in_100_ns(u64 code)
{
	switch (code) {
	case CODE_CYCLES: return 300;
	case CODE_INSTRUCTIONS: return 300 * USUAL_IPC;
	case CODE_BRANCHES: return 100;
	case CODE_BRANCH_MISSES: return 5;
	case CODE_CACHE_REFERENCES: return 50;
	case CODE_CACHE_MISSES: return 10;
	case CODE_SLOTS: return 1800;
	case CODE_RETIRING: return 720;
	case CODE_BAD_SPECULATION: return 180;
	case CODE_FRONTEND_BOUND: return 360;
	case CODE_BACKEND_BOUND: return 540;
	/* Other codes differ in their rates, so that a test can tell which one was counted. */
	default: return 1 + code % 97;
	}
}

/* The counters of a CPU that are in use. */
struct counters {
	unsigned int general;
	unsigned long dedicated;
};

static DEFINE_PER_CPU(struct counters, cpu_counters);

/* A number from 0 up is a counter that only one event can use, and its bit in `dedicated`. */
enum counter {
	NO_COUNTER = -2,
	GENERAL_COUNTER,
	INSTRUCTIONS_COUNTER,
	CYCLES_COUNTER,
	SLOTS_COUNTER,
	FIRST_METRIC,
};

static enum counter preferred_counter(u64 code)
{
	if (is_metric(code))
		return FIRST_METRIC + (code - CODE_RETIRING) / 0x100;
	if (code == CODE_SLOTS)
		return SLOTS_COUNTER;
	if (fixed && code == CODE_INSTRUCTIONS)
		return INSTRUCTIONS_COUNTER;
	if (fixed && code == CODE_CYCLES)
		return CYCLES_COUNTER;
	return GENERAL_COUNTER;
}

static enum counter take_counter(struct counters *used, u64 code, bool beside_watchdog)
{
	enum counter counter = preferred_counter(code);
	bool is_watchdogs = beside_watchdog && counter == CYCLES_COUNTER;

	if (counter != GENERAL_COUNTER && !is_watchdogs && !__test_and_set_bit(counter, &used->dedicated))
		return counter;
	if (counter >= SLOTS_COUNTER || used->general + (beside_watchdog && !fixed) >= general)
		return NO_COUNTER;
	used->general++;
	return GENERAL_COUNTER;
}

/* As on x86, a group opens if it fits an empty PMU, even if it never runs beside the watchdog. */
static bool fits_its_group(struct perf_event *event)
{
	struct perf_event *leader = event->group_leader, *sibling;
	struct counters used = {};

	if (leader == event)
		return true;
	if (leader->pmu == event->pmu)
		take_counter(&used, leader->hw.config, false);
	for_each_sibling_event(sibling, leader) {
		if (sibling->pmu == event->pmu)
			take_counter(&used, sibling->hw.config, false);
	}
	return take_counter(&used, event->hw.config, false) != NO_COUNTER;
}

struct core_pmu {
	struct pmu pmu;
	struct cpumask cpus;
	bool has_topdown;
};

static struct core_pmu *as_core_pmu(struct pmu *pmu)
{
	return container_of(pmu, struct core_pmu, pmu);
}

static bool is_other_kind_of_core(struct pmu *pmu, int cpu)
{
	return !cpumask_test_cpu(cpu, &as_core_pmu(pmu)->cpus);
}

static void destroy_core_event(struct perf_event *event)
{
	atomic_dec(&live);
	atomic_sub(event->attr.exclude_guest, &guest_excluded);
}

static int init_core_event(struct perf_event *event)
{
	struct perf_event *leader = event->group_leader;
	u64 code = event->attr.config;

	if (event->attr.type == PERF_TYPE_HARDWARE && code < ARRAY_SIZE(generic_codes))
		code = generic_codes[code];
	else if (event->attr.type == PERF_TYPE_HW_CACHE)
		code += CODE_CACHE_EVENTS;
	else if (event->attr.type != event->pmu->type)
		return -ENOENT;
	if (event->cpu >= 0 && is_other_kind_of_core(event->pmu, event->cpu))
		return -ENOENT;
	if (is_sampling_event(event))
		return -EOPNOTSUPP;

	event->hw.config = code;
	event->hw.config_base = count_in_100_ns(code);
	event->hw.flags = measure_of(code);
	if (is_metric(code) && (leader == event || leader->hw.config != CODE_SLOTS))
		return -EINVAL;
	if (!fits_its_group(event))
		return -EINVAL;

	atomic_inc(&live);
	atomic_add(event->attr.exclude_guest, &guest_excluded);
	event->destroy = destroy_core_event;
	return 0;
}

static u64 core_value(struct perf_event *event)
{
	if (stuck)
		return 0;
	return work_done(event->hw.flags, &event->attr) * event->hw.config_base / (100 * USUAL_SPEED);
}

static void start_core_event(struct perf_event *event, int flags)
{
	start_at(event, core_value(event));
}

static void read_core_event(struct perf_event *event)
{
	atomic_inc(&reads);
	if (read_ns) {
		/* ndelay() would take a sixth longer than it is asked to. */
		u64 end = local_clock() + read_ns;

		while (local_clock() < end)
			;
	}
	advance_to(event, core_value(event));
}

static int add_core_event(struct perf_event *event, int flags)
{
	event->hw.idx = take_counter(this_cpu_ptr(&cpu_counters), event->hw.config, watchdog);
	if (event->hw.idx == NO_COUNTER)
		return -EAGAIN;
	atomic_inc(&counting);
	atomic_inc(&adds);
	return add_event(event, flags);
}

static void remove_core_event(struct perf_event *event, int flags)
{
	struct counters *used = this_cpu_ptr(&cpu_counters);

	stop_event(event, flags);
	atomic_dec(&counting);
	if (event->hw.idx == GENERAL_COUNTER)
		used->general--;
	else
		__clear_bit(event->hw.idx, &used->dedicated);
}

static struct attribute *core_formats[] = {
	TEXT_FILE("event", "config:0-7"),
	TEXT_FILE("umask", "config:8-15"),
	TEXT_FILE("edge", "config:18"),
	TEXT_FILE("inv", "config:23"),
	TEXT_FILE("cmask", "config:24-31"),
	TEXT_FILE("offcore_rsp", "config1:0-63"),
	TEXT_FILE("frontend", "config1:0-23"),
	NULL,
};

/* The generic events come first. */
static struct attribute *core_events[] = {
	TEXT_FILE("cpu-cycles", "event=0x3c"),
	TEXT_FILE("instructions", "event=0xc0"),
	TEXT_FILE("cache-references", "event=0x2e,umask=0x4f"),
	TEXT_FILE("cache-misses", "event=0x2e,umask=0x41"),
	TEXT_FILE("branch-instructions", "event=0xc4"),
	TEXT_FILE("branch-misses", "event=0xc5"),
	TEXT_FILE("slots", "event=0x00,umask=0x4"),
	TEXT_FILE("topdown-retiring", "event=0x00,umask=0x80"),
	TEXT_FILE("topdown-bad-spec", "event=0x00,umask=0x81"),
	TEXT_FILE("topdown-fe-bound", "event=0x00,umask=0x82"),
	TEXT_FILE("topdown-be-bound", "event=0x00,umask=0x83"),
	TEXT_FILE("topdown-heavy-ops", "event=0x00,umask=0x84"),
	TEXT_FILE("topdown-br-mispredict", "event=0x00,umask=0x85"),
	TEXT_FILE("topdown-fetch-lat", "event=0x00,umask=0x86"),
	TEXT_FILE("topdown-mem-bound", "event=0x00,umask=0x87"),
	NULL,
};

static umode_t core_event_mode(struct kobject *directory, struct attribute *file, int index)
{
	bool has_topdown = as_core_pmu(pmu_of(kobj_to_dev(directory)))->has_topdown;

	return index < ARRAY_SIZE(generic_codes) || has_topdown ? file->mode : 0;
}

static ssize_t cpus_show(struct device *device, struct device_attribute *file, char *page)
{
	return sysfs_emit(page, "%*pbl\n", cpumask_pr_args(&as_core_pmu(pmu_of(device))->cpus));
}

static DEVICE_ATTR_RO(cpus);
static struct attribute *hybrid_files[] = { &dev_attr_cpus.attr, NULL };

static umode_t hybrid_file_mode(struct kobject *directory, struct attribute *file, int index)
{
	return hybrid ? file->mode : 0;
}

static const struct attribute_group *core_directories[] = {
	&(struct attribute_group){ .name = "format", .attrs = core_formats },
	&(struct attribute_group){ .name = "events", .attrs = core_events, .is_visible = core_event_mode },
	&(struct attribute_group){ .attrs = hybrid_files, .is_visible = hybrid_file_mode },
	NULL,
};

static int register_core_pmu(struct core_pmu *core, const char *name, int type)
{
	core->pmu = (struct pmu){
		.module = THIS_MODULE,
		.capabilities = PERF_PMU_CAP_EXTENDED_HW_TYPE,
		.attr_groups = core_directories,
		.event_init = init_core_event,
		.filter = is_other_kind_of_core,
		.add = add_core_event,
		.del = remove_core_event,
		.start = start_core_event,
		.stop = stop_event,
		.read = read_core_event,
	};
	return perf_pmu_register(&core->pmu, name, type);
}

static int register_core_pmus(void)
{
	static struct core_pmu first, second;
	int cpu;

	first.has_topdown = topdown;
	for_each_possible_cpu(cpu)
		cpumask_set_cpu(cpu, hybrid && cpu >= num_online_cpus() / 2 ? &second.cpus : &first.cpus);
	if (!hybrid)
		return register_core_pmu(&first, "cpu", PERF_TYPE_RAW);
	return register_core_pmu(&first, "cpu_core", PERF_TYPE_RAW) ?: register_core_pmu(&second, "cpu_atom", -1);
}
