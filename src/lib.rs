//! Counts hardware and software events per cgroup, task or CPU on Linux.
//!
//! A [`Builder`] says what to count, and opens a [`Session`]. That gives [`Snapshot`]s, which are
//! plain data: a [`Row`] for each cgroup, thread or CPU, with a [`Count`] for each event.
//!
//! ```no_run
//! use ktally::{Session, Subject};
//!
//! let mut session = Session::builder()
//!     .events("cpu-clock,context-switches")
//!     .cgroups_matching(["system.slice/.*"])
//!     .open()?;
//! session.enable()?;
//! std::thread::sleep(std::time::Duration::from_secs(1));
//!
//! let snapshot = session.snapshot()?;
//! for row in &snapshot.rows {
//!     if let (Subject::Cgroup(path), Some(switches)) = (&row.subject, row.counts[1]) {
//!         println!("{path}: {} switches", switches.value);
//!     }
//! }
//! assert!(snapshot.losses.is_empty());
//! # Ok::<(), ktally::Error>(())
//! ```
//!
//! To watch containers by name, use a [`Monitor`]. It gives a [`Frame`] for each interval.
//!
//! Counting cgroups or CPUs takes root, or `CAP_BPF` and `CAP_PERFMON`. Counting one's own tasks
//! takes no privilege where `kernel.perf_event_paranoid` is at most 2.
//!
//! Most programs need only the items at the top level. The modules hold what the `ktally` command
//! needs beyond them, and may change more from one version to the next.
//!
//! The library prints nothing and installs no signal handler. With `default-features = false` it
//! leaves out the command line and its dependencies.

mod builder;
mod count;
pub mod event;
pub mod host;
pub mod metric;
mod model;
pub mod monitor;
pub mod probe;
pub mod recording;
#[allow(unsafe_code)]
mod sys;
pub mod view;
pub mod workloads;

pub use builder::Builder;
pub use count::Session;
pub use model::error::{Error, ErrorKind, Result};
pub use model::explanation::{Explanation, Remedy, Wording};
pub use model::frame::{Frame, FrameRow, Gauges, Header, Limit, Usage};
pub use model::loss::{Loss, LossKind, Losses};
pub use model::name::Name;
pub use model::plan::{self, Backend};
pub use model::process::Process;
pub use model::snapshot::{Count, EventInfo, HookCost, Row, RowId, Snapshot, Subject};
pub use model::waits::{Histogram, SOFTIRQ_KINDS, WaitDetail, Waits};
pub use model::warning::Warning;
pub use monitor::{Monitor, MonitorBuilder};
pub use view::{By, GroupKey};
pub use workloads::Identity;
