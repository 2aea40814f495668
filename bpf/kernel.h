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
#define BPF_MAP_TYPE_RINGBUF 27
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
#define TASK_DEAD 0x80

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

struct task_struct {
	unsigned int __state;
	unsigned int flags;
	int tgid;
	struct task_struct *group_leader;
	struct pid *thread_pid;
	struct css_set *cgroups;
};

/* Before Linux 5.14. */
struct task_struct___old {
	long state;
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

/* True from just before a task's last switch. */
static __always_inline bool has_died(struct task_struct *task)
{
	if (bpf_core_field_exists(task->__state))
		return BPF_CORE_READ(task, __state) & TASK_DEAD;
	return BPF_CORE_READ((struct task_struct___old *)task, state) & TASK_DEAD;
}
