/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/*
 * The little of the kernel's interface that the programs use. libbpf finds each field in the
 * running kernel's BTF. It is shown only the structures that `kernel_types/mod.rs` lists.
 */
#pragma once

typedef unsigned char __u8, u8;
typedef unsigned short __u16, __be16;
typedef unsigned int __u32, u32, __be32, __wsum;
typedef unsigned long long __u64, u64;
typedef int __s32;
typedef long long __s64, s64;
typedef _Bool bool;
#define true 1
#define false 0

#include <bpf/bpf_helpers.h>
#include <bpf/bpf_core_read.h>

#define BPF_MAP_TYPE_HASH 1
#define BPF_MAP_TYPE_ARRAY 2
#define BPF_MAP_TYPE_PERF_EVENT_ARRAY 4
#define BPF_MAP_TYPE_STACK 23
#define BPF_MAP_TYPE_RINGBUF 27
#define BPF_RB_NO_WAKEUP 1
#define BPF_RB_FORCE_WAKEUP 2
#define BPF_RB_AVAIL_DATA 0
#define BPF_ANY 0
#define BPF_NOEXIST 1
#define BPF_F_MMAPABLE (1 << 10)

#ifndef unlikely
#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
#endif

#define ENOENT 2
#define EBUSY 16
#define EEXIST 17
#define MAX_ERRNO 4095
#define IDLE_TGID 0
#define INIT_TGID 1
#define PF_EXITING 0x4
#define TASK_RUNNING 0
#define TASK_DEAD 0x80
#define TASK_WAKING 0x200
#define FIRST_FAIR_PRIORITY 100

struct bpf_perf_event_value {
	u64 counter;
	u64 enabled;
	u64 running;
};

struct bpf_iter_meta {
	struct seq_file *seq;
};

struct bpf_iter__task {
	struct bpf_iter_meta *meta;
	struct task_struct *task;
};

/* The states of events that do not count are negative. */
enum perf_event_state { PERF_EVENT_STATE_OFF = -1, PERF_EVENT_STATE_INACTIVE, PERF_EVENT_STATE_ACTIVE };

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct kernfs_node {
	const char *name;
	u64 id;
};

struct cgroup_subsys_state {
	struct cgroup *cgroup;
	struct cgroup_subsys_state *parent;
};

struct cgroup {
	struct cgroup_subsys_state self;
	struct kernfs_node *kn;
	void *root;
};

struct css_set {
	struct cgroup_subsys_state *subsys[1];
	struct cgroup *dfl_cgrp;
};

struct upid {
	int nr;
};

struct pid {
	unsigned int level;
	struct upid numbers[1];
};

struct rq {
	u64 clock;
	u64 clock_task;
	u64 clock_pelt;
	unsigned long lost_idle_time;
};

/* The clocks are those of Linux 6.6, of 5.19 and its backports, and of the kernels before. */
struct cfs_rq {
	struct rq *rq;
	int throttle_count;
	u64 throttled_clock_self, throttled_clock_self_time;
	u64 throttled_clock_pelt, throttled_clock_pelt_time;
	u64 throttled_clock_task, throttled_clock_task_time;
};

struct sched_entity {
	u64 sum_exec_runtime, prev_sum_exec_runtime;
	struct cfs_rq *cfs_rq;
};

struct thread_info {
	u32 cpu;
};

struct signal_struct {
	struct {
		int counter;
	} live;
};

struct task_struct {
	struct thread_info thread_info;
	unsigned int on_cpu;
	int prio;
	struct sched_entity se;
	int pid;
	unsigned int __state;
	unsigned int flags;
	int tgid;
	struct task_struct *group_leader;
	struct pid *thread_pid;
	struct css_set *cgroups;
	struct signal_struct *signal;
	int exit_state;
	u64 utime, stime, start_time;
	char comm[16];
};

/* Before Linux 5.14 and 5.16. */
struct task_struct___old {
	long state;
	unsigned int cpu;
};

struct perf_event {
	struct {
		u32 type;
	} attr;
	unsigned int attach_state;
	int cpu;
	void *cgrp;
	enum perf_event_state state;
	struct {
		u64 value;
	} count;
	u64 tstamp;
};

/* The field came with the verifier that tells global functions that sleep from those that do not. */
struct bpf_subprog_info {
	bool might_sleep;
};

struct bpf_event_entry {
	struct perf_event *event;
};

struct bpf_array {
	void *ptrs[1];
};

#pragma clang attribute pop

/* Loads a field: directly through a pointer that the verifier has typed, else with a helper. */
#define LOAD(typed, pointer, field) ((typed) ? (pointer)->field : BPF_CORE_READ(pointer, field))

static __always_inline struct task_struct *current_task(void)
{
	return (struct task_struct *)bpf_get_current_task();
}

/* A typed pointer as a plain number, which is all that a global function may be given. */
static __always_inline u64 address_of(const void *pointer, bool typed)
{
	u64 address = (u64)pointer;

	if (typed)
		bpf_probe_read_kernel(&address, sizeof(address), &pointer);
	return address;
}

static __always_inline u32 state_of(struct task_struct *task, bool typed)
{
	struct task_struct___old *old = (void *)task;

	return bpf_core_field_exists(task->__state) ? LOAD(typed, task, __state) : LOAD(typed, old, state);
}

static __always_inline u32 cpu_of(struct task_struct *task, bool typed)
{
	struct task_struct___old *old = (void *)task;

	return bpf_core_field_exists(old->cpu) ? LOAD(typed, old, cpu) : LOAD(typed, task, thread_info.cpu);
}

/* True from just before a task's last switch. */
static __always_inline bool has_died(struct task_struct *task)
{
	return state_of(task, false) & TASK_DEAD;
}

/* Kernels for one CPU lack the field. */
static __always_inline bool is_on_cpu(struct task_struct *task)
{
	return bpf_core_field_exists(task->on_cpu) ? BPF_CORE_READ_BITFIELD_PROBED(task, on_cpu) :
						     task == current_task();
}

/* The id that a pid has in the namespace at this depth. */
static __always_inline u32 id_at_level(struct pid *pid, u64 level)
{
	struct upid *number = (void *)&pid->numbers + level * bpf_core_type_size(struct upid);

	return BPF_CORE_READ(number, nr);
}
