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
	WAIT_STAMPS = 16384,
	/* Bucket N holds the waits from 2^(N-1) up to 2^N times 1,024 ns. The last has no end. */
	WAIT_BUCKETS = 24,
	SOFTIRQ_KINDS = 10,
	/* How many owners a CPU remembers at each level of detail, and how many levels there are. */
	PAST_OWNERS = 64,
	PAST_LEVELS = 5,
	PAIR_WAYS = 4,
	PROCESS_MEMOS = 1024,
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
	/* For how much of that time it had no counter, unread slices aside. */
	TIMED_MISSED,
	TIMED_WORDS,
};

/*
 * Under a cap, the row has these too for each timed counter: the time of its unread slices, and a
 * fair sample of those. `ROW_DISCARD` has what all unread slices together really counted.
 */
enum extra_word {
	EXTRA_UNREAD,
	EXTRA_COUNT,
	EXTRA_RUNNING,
	EXTRA_WORDS,
};

/* With user and system time, the row has these from `settings.mode_words` on. */
enum mode_word {
	MODE_RUNTIME,
	MODE_USER,
	MODE_SYSTEM,
	MODE_WORDS,
};

/* How much a run finds out about waits. Each includes those before. */
enum wait_detail {
	WAITS_NONE,
	WAITS_TOTALS,
	WAITS_CAUSES,
	/* Also what takes a CPU's time while a row runs: softirqs, and the sibling hyperthread. */
	WAITS_INTERFERENCE,
};

/* With waits, the row has these from `settings.wait_words` on, as far as the detail needs them. */
enum wait_word {
	WAIT_TOTAL,
	WAIT_THROTTLED,
	WAIT_TOTALS_END,
	/* What a full table of pairs has dropped. */
	WAIT_DROPPED = WAIT_TOTALS_END,
	WAIT_SAMPLED,
	WAIT_HISTOGRAM,
	WAIT_CAUSES_END = WAIT_HISTOGRAM + WAIT_BUCKETS,
	WAIT_SIBLING_DROPPED = WAIT_CAUSES_END,
	WAIT_SOFTIRQS,
	WAIT_INTERFERENCE_END = WAIT_SOFTIRQS + SOFTIRQ_KINDS,
};

/* In the lower half of a pair's key, which is otherwise the slot that held the CPU. */
enum pair_mark {
	PAIR_UNKNOWN = (1 << 30) - 1,
	/* The slot is the sibling hyperthread's, and the two ran at the same time. */
	PAIR_SIBLING = 1 << 30,
};

enum loss {
	LOSS_FAILED_READ,
	LOSS_RING_FULL,
	LOSS_TOO_DEEP,
	LOSS_TASKS_FULL,
	LOSS_SKIPPED,
	LOSS_HIDDEN_SWITCH,
	LOSS_UNCERTAIN_MOVE,
	LOSS_WAITS_FULL,
	LOSS_PROCESSES_FULL,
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
	/* The counters go unread for at most this many times the cost of reading them. */
	u64 unread_factor;
	u32 waits;
	u32 wait_words;
	u32 processes;
	/* 0 in a run without user and system time. */
	u32 mode_words;
	/* The bits of an offset in bytes that choose a bucket of pairs. */
	u64 pair_mask;
	/* The number of bits in each byte, for which BPF has no instruction. */
	u8 bit_length[256];
	struct shared_counter shared[MAX_SHARED];
};

struct memo {
	u64 cgroup;
	u32 generation;
	u32 slot;
};

/* A pid is used again, and so is a row. A cgroup's id is not, but a rename gives it a new row. */
struct process_key {
	u64 cgroup;
	u64 start_time;
	u32 tgid;
	u32 cgroup_row;
};

struct process_memo {
	u64 cgroup;
	u64 start_time;
	u32 tgid;
	u32 cgroup_slot;
	u32 generation;
	u32 slot;
};

/* A counter as it was last read. The last three fields are for those that can be multiplexed. */
struct counter_state {
	/* The address of its perf event; 0 on a CPU that lacks the event. */
	u64 event;
	u64 count;
	/* For how long it has been enabled without a counter. */
	u64 missed;
	/* The event's `tstamp`, inverted if it had no counter. */
	u64 stamp;
	/* Its growth in a nanosecond of the last unread slices, with `RATE_BITS` bits of fraction. */
	u64 unread_rate;
};

/* What a cut does with the timed counters. A global function cannot be given it by pointer. */
struct hardware_cut {
	/* The slice's length, and the time since the last read, which is longer if reads were skipped. */
	u64 elapsed;
	u64 since_read;
	/* Under a cap: how many times the sample takes the growth. */
	u64 extra_weight;
	/* Set if the slice is one of the unread ones, whose common total is read now. */
	u32 is_unread;
	/* For the counts of events that exclude the kernel, and so do not grow in the idle task. */
	u32 user_slot;
	u64 skips_user_reads;
};

/* A task that is runnable and not running. Only a holder of its run queue's lock writes it. */
struct wait_stamp {
	/* 0 if the stamp is free. */
	u64 task;
	/* The wait up to here has been charged. */
	u64 since;
	/* How long that was, throttled time aside. */
	u64 earlier;
	/* The task's `cfs_rq`, and that queue's throttled time at `since`. */
	u64 queue;
	u64 throttled;
	u64 cpu;
	/* User space links a CPU's stamps into a list for the flush: one more than an index, or 0. */
	u64 next;
	/* Set if the queue was throttled at `since`. */
	u64 was_throttled;
};

struct past_owner {
	u64 start;
	u64 slot;
};

/* The key is a slot that waited, in the upper half, and the one that held the CPU meanwhile. */
struct pair {
	u64 key;
	u64 ns;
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
	u32 number;
	u32 unused;
	u64 scratch;
	struct hardware_cut cut;
	u64 last_hardware_cut;
	/* The state of `overhead.h`. */
	u64 last_read;
	u64 longest_unread;
	u64 debt;
	u64 read_ns;
	u64 run_start;
	u64 run_slices;
	u32 skips_reads;
	u32 extra_weight;
	/* The task whose times were last read, and those times. */
	u64 modes_task;
	u64 modes[MODE_WORDS];
	/* The time and the switches at the start of the open slice. */
	u64 baseline[WORD_COUNTERS];
	struct counter_state counter[MAX_COUNTERS];
	struct memo memo[MEMO_ENTRIES];
};

/*
 * In a run with waits, this follows each `cpu_state`. It is written under the lock of the CPU's run
 * queue, or by the CPU itself with `take_wait_lock`.
 */
struct wait_state {
	/* Nothing before this is counted. */
	u64 enabled_at;
	/* Nobody is blamed for anything before this, since their rows may have been reused. */
	u64 horizon;
	u64 last_switch;
	u64 is_idle;
	/* When the owner became the owner. */
	u64 owner_since;
	u64 lock;
	/* Which of the two tables of pairs is being filled. User space drains the other. */
	u64 table;
	/* User space writes these: the head of the list of stamps, and one more than the sibling CPU. */
	u64 first_open;
	u64 sibling;
	u64 overlap_since;
	u64 softirq_start;
	/* What global functions cannot pass, and the verifier must not follow. */
	struct wait_stamp stamp;
	u64 walk_end;
	u64 walk_left;
	u64 own_time;
	u64 pushed[8];
	struct past_owner past[PAST_LEVELS * PAST_OWNERS];
};

/* Where things lie in an entry of `cpu_states`. The two tables of pairs alternate by bucket. */
enum cpu_offset {
	WAIT_STATE_OFFSET = 16384,
	PAIRS_OFFSET = WAIT_STATE_OFFSET + 8192,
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
	/* To close the open waits: one more than the microseconds since user space listed them. */
	u32 waits_age;
};

enum flush_result {
	FLUSH_DONE,
	/* Done, but the checked counter has stopped, as when its CPU has been offline, or is another event. */
	FLUSH_DEAD_COUNTER,
	/* It interrupted a cut and did nothing. */
	FLUSH_BUSY,
	/* It has only closed some of the open waits. */
	FLUSH_AGAIN,
};

enum message_kind {
	MESSAGE_BIRTH,
	MESSAGE_RENAME,
	MESSAGE_DEATH,
	MESSAGE_MOVE,
	MESSAGE_PROCESS_BIRTH,
	MESSAGE_PROCESS_RENAME,
	MESSAGE_PROCESS_DEATH,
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

/* A rename has only the tgid and the command, and a death only the tgid. */
struct process_message {
	u32 kind;
	u32 row;
	struct process_key key;
	u8 command[16];
	/* Its id in its own pid namespace. */
	u32 inner_pid;
	u32 unused;
};

#pragma clang diagnostic pop
