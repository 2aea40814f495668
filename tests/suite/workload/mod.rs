//! A program that does an exactly known amount of work: `workload STEP...`.
//!
//! It uses nothing else of the suite, so that the benchmarks can include it.
//!
//! | Step | Effect |
//! |---|---|
//! | `calls N` | exactly N `getppid` calls |
//! | `write N` | one `write` of N bytes to `/dev/null` |
//! | `touch N` | one fault in each of N fresh pages |
//! | `instructions N` | a loop of N instructions (N even) |
//! | `spin MS`, `sleep MS` | use that much CPU time; sleep that long |
//! | `spin-until FILE` | stay on the CPU until the file exists |
//! | `pin CPU`, `realtime`, `name COMM` | change the calling thread |
//! | `mkdir DIR`, `rmdir DIR` | make or remove a cgroup |
//! | `join DIR`, `join-thread DIR` | move the process, or the thread alone, into a cgroup |
//! | `admit DIR PID` | move another process into a cgroup |
//! | `repeat N { STEPS }` | run the steps N times |
//! | `thread { STEPS }`, `fork { STEPS }` | start a thread or a child |
//! | `fork-into DIR { STEPS }` | start a child with `CLONE_INTO_CGROUP` |
//! | `wait` | wait for the threads and children started so far |
//! | `exec { STEPS }` | become a new workload |
//! | `command PROGRAM ARG...` | become another program; takes all the remaining words |
//! | `exit N`, `exit-thread`, `raise SIGNAL` | end the process, the thread alone, or by a signal |
//! | `say WORD`, `say-tid` | write a line to standard output |
//! | `hear` | sleep until a line arrives on standard input |
//! | `mkfifo FIFO`, `signal FIFO`, `await FIFO` | make a named pipe; meet another task at it |
//! | `obey` | run each line of standard input as steps and answer `ok`, until `leave` |
//! | `unshare pid\|cgroup\|mount\|time\|uts` | go on in a new namespace; that of time is for children |
//! | `mount TYPE DIR`, `bind FROM TO`, `unmount DIR` | change mounts; `unshare mount` first |
//! | `user UID CAPABILITIES` | become that user, keeping a hexadecimal mask of capabilities |
//! | `open-files N` | set the soft and the hard limit on descriptors |
//! | `unlimit-memlock` | lift the limit on locked memory, which BPF maps count against before Linux 5.11 |

mod confine;
mod parse;
mod run;
#[allow(unsafe_code)]
mod sys;

use std::process::ExitCode;

/// The first argument that turns the program into a workload.
pub const SUBCOMMAND: &str = "workload";

/// Runs the steps on the command line, or returns `None` if it does not ask for a workload.
pub fn run_if_asked() -> Option<ExitCode> {
    let mut words = std::env::args().skip(1);
    (words.next()? == SUBCOMMAND).then(|| {
        run::or_exit(parse::steps(words).and_then(|steps| run::task(&steps)));
        ExitCode::SUCCESS
    })
}
