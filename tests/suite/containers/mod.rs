//! Container names, selection, `top` and `check`, on real cgroups and made-up runtime files.

mod check;
mod monitor;
mod processes;
mod recording;
mod report;
mod stat;
mod tmux;
pub mod top;
mod why;

use std::fs;
use std::path::PathBuf;

use tempfile::TempDir;

use crate::support::cgroup::Cgroup;
use crate::support::{Need, Scratch, Suite};

const NEEDS: [Need; 2] = [Need::Bpf, Need::Cgroups];

pub fn register(suite: &mut Suite) {
    check::register(suite);
    monitor::register(suite);
    processes::register(suite);
    recording::register(suite);
    report::register(suite);
    stat::register(suite);
    top::register(suite);
    why::register(suite);
}

/// A Kubernetes node, as far as cgroups and files go.
struct Node {
    cgroups: Scratch,
    files: TempDir,
}

impl Node {
    fn new() -> Self {
        Self {
            cgroups: Scratch::new(),
            files: tempfile::tempdir().unwrap(),
        }
    }

    fn flag(&self) -> String {
        format!("--host-root {}", self.files.path().display())
    }

    /// Writes the log link of a new container, `NAMESPACE/POD/NAME`, and then makes its cgroup.
    fn container(&self, full_name: &str) -> Cgroup {
        let [namespace, pod, name] = full_name.split('/').collect::<Vec<_>>()[..] else {
            panic!("{full_name}");
        };
        let uid = format!("{:032x}", fastrand::u128(..));
        let id = format!("{uid}{:032x}", fastrand::u128(..));
        let link = self.file(&format!(
            "var/log/containers/{pod}_{namespace}_{name}-{id}.log"
        ));
        std::os::unix::fs::symlink("/var/log/pods/0.log", link).unwrap();
        // Only a static pod's uid has no separators.
        let (start, end) = uid.split_at(8);
        let scope = format!("kubepods-pod{start}_{end}.slice/cri-containerd-{id}.scope");
        self.cgroups.child(&scope)
    }

    /// Makes the directories that lead to it.
    fn file(&self, path: &str) -> PathBuf {
        let path = self.files.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }
}
