/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* What the programs and user space both know. The Rust types are generated from these. */
#pragma once

/* User space treats these structures as plain bytes. */
#pragma clang diagnostic push
#pragma clang diagnostic error "-Wpadded"

enum limit {
	/* Change it with `struct settings`: other runs read those to share counters. */
	LAYOUT_VERSION = 2,
	MAX_COUNTERS = 256,
	MAX_SHARED = 16,
	MEMO_ENTRIES = 256,
	/* How often the task on a CPU can be moved before that CPU runs a program. */
	MAX_MOVES = 32,
	OVERHEAD_SHARE_BITS = 20,
	NAME_BYTES = 4096,
	REQUEST_MARK = 1 << 30,
};

/* The programs call these like helpers, and user space puts in the kernel's ids. Linux 6.10 has all. */
enum kernel_function {
	CALL_PREEMPT_DISABLE = 1 << 24,
	CALL_PREEMPT_ENABLE,
	CALL_RDONLY_CAST,
};

/* Who is charged for what a CPU does. */
enum owner_kind {
	OWNER_CPU,
	OWNER_CGROUP,
	OWNER_TASK,
	OWNER_PROGRAM,
};

/* The rows that all CPUs are busy with. Each CPU has its own copy of them. */
enum local_row {
	ROW_UNWATCHED,
	/* The root cgroup, or the whole target. */
	ROW_MAIN,
	ROW_IDLE,
	/* Takes what passed while counting was disabled. */
	ROW_DISCARD,
	LOCAL_ROWS,
};

/* A row: these words, one for each untimed counter, then those of each timed one. */
enum word {
	WORD_TIME,
	WORD_SWITCHES,
	WORD_COUNTERS,
};

enum timed_word {
	TIMED_COUNT,
	TIMED_ENABLED,
	/* For how much of that time it had no counter, or was not read. */
	TIMED_MISSED,
	TIMED_WORDS,
};

/* Under a cap, the row ends with these for each timed counter. They make its counts a fair sample. */
enum extra_word {
	EXTRA_COUNT,
	EXTRA_RUNNING,
	EXTRA_WORDS,
};

enum loss {
	LOSS_FAILED_READ,
	LOSS_RING_FULL,
	LOSS_TOO_DEEP,
	LOSS_TASKS_FULL,
	LOSS_SKIPPED,
	LOSS_HIDDEN_SWITCH,
	LOSS_UNCERTAIN_MOVE,
	LOSS_KINDS,
};

/* A task's tag is its row, and this bit until the command has been executed. */
enum tag {
	TAG_ARMED = 1 << 30,
	/* Added to an id that stands for all threads of a process. */
	WHOLE_PROCESS = 1 << 30,
};

/* The words that describe an event. Those of `config` to `config3` come last. */
enum identity_word {
	/* With `bp_type` in its upper half. */
	IDENTITY_TYPE,
	IDENTITY_FLAGS,
	IDENTITY_CONFIG,
	IDENTITY_WORDS = IDENTITY_CONFIG + 4,
};

struct shared_counter {
	u64 identity[IDENTITY_WORDS];
	/* The perf event array. */
	u32 map_id;
	/* The array that counts its users. */
	u32 users_id;
};

/* Frozen before loading, so the verifier removes what a run does not use. */
struct settings {
	u32 layout_version;
	u32 owner;
	/*
	 * Counters come in this order, and each field says where a kind ends: those that the kernel
	 * keeps in memory, others that need no times, shared timed ones, private timed ones.
	 */
	u32 memory_end;
	u32 untimed_end;
	u32 shared_end;
	u32 counters;
	/* The number of timed counters if all of them are shared, else 0. */
	u32 steady_counters;
	/* Set if CPUs share rows. */
	u32 atomic_rows;
	/* 0 for cgroup v2; else one more than the kernel's index of the perf_event controller. */
	u32 v1_controller;
	u32 split_idle;
	u32 spare_rows;
	u32 follows_command;
	/* The id of `struct perf_event` in the kernel's BTF; 0 if it lacks a `kernel_function`. */
	u32 perf_event_type;
	/* One more than the highest CPU number. */
	u32 cpu_slots;
	/* A bit for each shared counter that another run opened. */
	u32 adopted;
	/* A bit for each timed counter that excludes the kernel, and whether there is any. */
	u32 has_user_events;
	u64 user_events[MAX_COUNTERS / 64];
	/* The cap of `overhead.h`, as a fraction with `OVERHEAD_SHARE_BITS`; 0 for none. */
	u64 overhead_share;
	u64 debt_step_ns;
	u64 long_slice_ns;
	struct shared_counter shared[MAX_SHARED];
};

struct memo {
	u64 cgroup;
	u32 generation;
	u32 slot;
};

/* A counter as it was last read. The last two fields are for those that can be multiplexed. */
struct counter_state {
	/* The address of its perf event; 0 on a CPU that lacks the event. */
	u64 event;
	u64 count;
	/* For how long it has been enabled without a counter. */
	u64 missed;
	/* The event's `tstamp`, inverted if it had no counter. */
	u64 stamp;
};

/* Only its CPU writes it, except where a field says otherwise. */
struct cpu_state {
	/* User space clears this and the next while the CPU is offline. */
	u64 enabled;
	/* The task that was last seen to come in; 0 while disabled. See `claim_slice`. */
	u64 task;
	/* The id of that task's cgroup. An address would not do: the kernel reuses those. */
	u64 cgroup;
	u64 switches;
	/* The length of this CPU's queue of moves. The CPU that moves a task adds to it. */
	u64 moves_waiting;
	/* Whoever changes a cgroup's row adds to this, which makes all memos stale. */
	u64 generation;
	/* Set while a hook may hold a row that no other field shows. */
	u32 in_switch;
	u32 in_cgroup_hooks;
	/* The owner: the index in `rows` that the open slice will be added to. */
	u32 slot;
	/* One more than the slot that is owed a read of the events that exclude the kernel, or 0. */
	u32 slot_before_idle;
	u64 moves_taken;
	/* Written by the CPU that moves a task, like the next. */
	u64 moves_posted;
	/* The process that was last moved while init seemed to run here. See `claim_slice`. */
	u64 moved_unseen;
	u32 local_base;
	u32 shard_base;
	u32 counter_base;
	/* A bit for each shared counter that this CPU reads from the private array instead. */
	u32 unshared;
	/* Set during a cut that can be interrupted. */
	u32 busy;
	/* Set while the watched BPF program runs. */
	u32 in_program;
	u64 scratch;
	u64 last_hardware_cut;
	/* The state of `overhead.h`. */
	u64 last_read;
	u64 last_cost;
	u64 debt;
	u64 read_ns;
	u64 run_start;
	u64 run_slices;
	u32 skips_reads;
	u32 extra_weight;
	/* The time and the switches at the start of the open slice. */
	u64 baseline[WORD_COUNTERS];
	struct counter_state counter[MAX_COUNTERS];
	struct memo memo[MEMO_ENTRIES];
};

/* What another CPU read when it moved the task that runs here. The counts kept in memory follow. */
struct posted_move {
	u64 task;
	u64 cgroup;
	u64 row;
	u64 time;
};

/* No larger than the arguments of `cpuhp_enter`, which runs the same program. */
struct flush_request {
	/* `REQUEST_MARK`, where that tracepoint has a CPU's number. */
	u64 mark;
	u32 enable;
	u32 local_base;
	u32 shard_base;
	u32 unshared;
	/* One more than the index of a counter to check for life, or 0. */
	u32 check;
	u32 unused;
};

enum flush_result {
	FLUSH_DONE,
	/* Done, but the checked counter has stopped, as when its CPU has been offline, or is another event. */
	FLUSH_DEAD_COUNTER,
	/* It interrupted a cut and did nothing. */
	FLUSH_BUSY,
};

enum message_kind {
	MESSAGE_BIRTH,
	MESSAGE_RENAME,
	MESSAGE_DEATH,
	MESSAGE_MOVE,
};

/* A birth or a rename is followed by the cgroup's name and a NUL. */
struct message {
	u32 kind;
	/* For a move, the CPU on which the task was running. */
	u32 cpu;
	u64 cgroup;
	u64 parent;
	/* `ROW_UNWATCHED` if no row was spare. */
	u32 row;
	/* The row that its parent's tasks are charged to. */
	u32 parent_row;
};

#pragma clang diagnostic pop
