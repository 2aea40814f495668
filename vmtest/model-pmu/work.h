/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/*
 * How much work each CPU has done, which is what core events count. A task sets its pace with its
 * name: `rate-R` does everything R times as fast, `ipc-I` retires I instructions in a cycle, and
 * `rate-R-ipc-I` does both.
 *
 * The idle task, kernel threads and the hooks on a switch run in kernel mode. All else counts as
 * user mode, including a task's system calls and interrupts. Where reads trap, the hooks count
 * nothing, since a guest's counters stand still while the hypervisor runs.
 */
#pragma once

#include <linux/moduleparam.h>
#include <linux/perf_event.h>
#include <linux/sched.h>
#include <linux/sched/clock.h>
#include <linux/smp.h>
#include <linux/tracepoint.h>

static unsigned int read_ns;
module_param(read_ns, uint, 0644);
MODULE_PARM_DESC(read_ns, "How long a read takes, as when it traps to a hypervisor");

static bool steady;
module_param(steady, bool, 0444);
MODULE_PARM_DESC(steady, "Hook nothing: every CPU always works in user mode at the usual pace");

/* Speeds are in hundredths of the usual one. */
#define USUAL_SPEED 100
#define IDLE_SPEED 1
#define USUAL_IPC 2
#define DIGITS 10

/* What an event grows in step with. */
enum measure { CYCLES, INSTRUCTIONS, MEASURES };
enum mode { USER, KERNEL, MODES };

/* A rate of 0 stands for the idle task. */
struct pace {
	u8 rate, ipc;
};

struct cpu_work {
	struct pace pace;
	enum mode mode;
	u64 speed[MEASURES];
	/* The sums below reach up to this time. */
	u64 settled_at;
	/* Nanoseconds times speed. */
	u64 done[MODES][MEASURES];
	u64 ns_at_pace[DIGITS][DIGITS];
};

static DEFINE_PER_CPU(struct cpu_work, cpu_work);

/* The work of this CPU so far, in the modes that an event counts. Interrupts must be off. */
static u64 work_done(enum measure measure, const struct perf_event_attr *attr)
{
	const struct cpu_work *work = this_cpu_ptr(&cpu_work);
	u64 done = 0;

	if (!attr->exclude_user)
		done += work->done[USER][measure];
	if (!attr->exclude_kernel)
		done += work->done[KERNEL][measure];
	if (!(work->mode == USER ? attr->exclude_user : attr->exclude_kernel))
		done += (local_clock() - work->settled_at) * work->speed[measure];
	return done;
}

static void settle(void *unused)
{
	struct cpu_work *work = this_cpu_ptr(&cpu_work);
	u64 elapsed = local_clock() - work->settled_at;

	work->settled_at += elapsed;
	work->ns_at_pace[work->pace.rate][work->pace.ipc] += elapsed;
	for (enum measure measure = 0; measure < MEASURES; measure++)
		work->done[work->mode][measure] += elapsed * work->speed[measure];
}

/* Takes `prefix` and a digit from 1 to 9 off the front of a name, if they are there. */
static u8 take_digit(const char **name, const char *prefix, u8 otherwise)
{
	size_t length = str_has_prefix(*name, prefix);
	char digit = (*name)[length];

	if (!length || digit < '1' || digit > '9')
		return otherwise;
	*name += length + 1;
	if (**name == '-')
		++*name;
	return digit - '0';
}

static void set_pace(struct cpu_work *work, const char *name, bool is_idle)
{
	work->pace.rate = is_idle ? 0 : take_digit(&name, "rate-", 1);
	work->pace.ipc = take_digit(&name, "ipc-", USUAL_IPC);
	work->speed[CYCLES] = is_idle ? IDLE_SPEED : USUAL_SPEED * work->pace.rate;
	work->speed[INSTRUCTIONS] = work->speed[CYCLES] * work->pace.ipc / USUAL_IPC;
}

static void begin_task(const struct task_struct *task, const char *name)
{
	struct cpu_work *work = this_cpu_ptr(&cpu_work);

	settle(NULL);
	set_pace(work, name, is_idle_task(task));
	work->mode = task->flags & PF_KTHREAD ? KERNEL : USER;
}

static void before_switch(void *data, bool preempt, struct task_struct *previous,
			  struct task_struct *next, unsigned int state)
{
	struct cpu_work *work = this_cpu_ptr(&cpu_work);

	settle(NULL);
	work->mode = KERNEL;
	if (read_ns) {
		work->pace = (struct pace){};
		memset(work->speed, 0, sizeof(work->speed));
	}
}

static void after_switch(void *data, bool preempt, struct task_struct *previous,
			 struct task_struct *next, unsigned int state)
{
	begin_task(next, next->comm);
}

/* A task that another one renames changes its pace at its next switch. */
static void on_rename(void *data, struct task_struct *task, const char *name)
{
	guard(irqsave)();
	if (task == current)
		begin_task(task, name);
}

/* Modules cannot name these tracepoints, only look for them. */
static void hook(struct tracepoint *point, void *result)
{
	int *error = result;

	if (!strcmp(point->name, "sched_switch")) {
		*error = *error ?: tracepoint_probe_register_prio(point, before_switch, NULL, INT_MAX);
		*error = *error ?: tracepoint_probe_register_prio(point, after_switch, NULL, 0);
	} else if (!strcmp(point->name, "task_rename")) {
		*error = *error ?: tracepoint_probe_register(point, on_rename, NULL);
	}
}

static void begin_current_task(void *unused)
{
	begin_task(current, current->comm);
}

static int follow_tasks(void)
{
	int cpu, error = 0;

	for_each_possible_cpu(cpu)
		set_pace(per_cpu_ptr(&cpu_work, cpu), "", false);
	if (steady)
		return 0;
	for_each_kernel_tracepoint(hook, &error);
	on_each_cpu(begin_current_task, NULL, true);
	return error;
}

/* One line for each pace so far: `rate-R-ipc-I NANOSECONDS`, over all CPUs. */
static int show_times(char *page, const struct kernel_param *parameter)
{
	int cpu, length = 0;

	on_each_cpu(settle, NULL, true);
	for (int rate = 1; rate < DIGITS; rate++) {
		for (int ipc = 1; ipc < DIGITS; ipc++) {
			u64 ns = 0;

			for_each_possible_cpu(cpu)
				ns += per_cpu(cpu_work, cpu).ns_at_pace[rate][ipc];
			if (ns)
				length += sysfs_emit_at(page, length, "rate-%d-ipc-%d %llu\n", rate, ipc, ns);
		}
	}
	return length;
}

static const struct kernel_param_ops times_ops = { .get = show_times };
module_param_cb(times, &times_ops, NULL, 0444);
