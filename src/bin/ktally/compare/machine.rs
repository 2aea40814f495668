//! Where results were measured.

use serde::{Deserialize, Serialize};

use ktally::event::Catalog;
use ktally::host::{CpuSet, boot_id};

#[derive(Clone, Debug, Deserialize, Serialize)]
pub(super) struct Machine {
    pub architecture: String,
    /// The model, such as `GenuineIntel-6-8F-8`.
    pub cpu: Option<String>,
    pub cpus: Option<usize>,
    pub kernel: String,
    /// The only mark of a machine that copies of one image do not share, as hosted CI runners share
    /// their host name and machine id.
    pub boot: Option<String>,
}

impl Machine {
    pub fn this(catalog: &Catalog) -> Self {
        let uname = rustix::system::uname();
        Self {
            architecture: uname.machine().to_string_lossy().into_owned(),
            cpu: catalog.cpu_id(),
            cpus: CpuSet::online().ok().map(|cpus| cpus.iter().len()),
            kernel: uname.release().to_string_lossy().into_owned(),
            boot: boot_id().ok(),
        }
    }
}
