//! What the machine says about itself: its CPUs, its cgroup tree and its settings.

pub(crate) mod cgroup;
pub(crate) mod cgroup_files;
pub(crate) mod cpus;
mod files;
pub(crate) mod hotplug;
mod kernel;
pub(crate) mod privileges;
pub(crate) mod process;
mod programs;
mod real_perf;
mod replace;
mod sysfs_copy;
pub(crate) mod topology;
pub(crate) mod tracefs;
mod trust;

pub use self::cgroup::{Found, Hierarchy};
pub use self::cgroup_files::{number_after, path_of};
pub use self::files::sysfs;
pub(crate) use self::files::{file_names, read_value};
pub use self::kernel::{KERNEL_BTF, boot_id, kernel_version, nmi_watchdog_is_on};
pub use self::privileges::{may_load_bpf, paranoid_level, raise_limit};
pub use self::programs::programs_in_path;
pub use self::real_perf::RealPerf;
pub use self::replace::replace_file;
pub use self::sysfs_copy::copy_sysfs;
pub use self::topology::{Topology, Unit};
pub use self::trust::{distrust_others, is_trusted};
pub use crate::model::cpus::{CpuSet, Level, MAX_CPUS};
