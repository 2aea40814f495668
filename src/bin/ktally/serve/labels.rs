//! The labels that say whom a series belongs to.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use ktally::Name;
use ktally::view::{By, Query};
use ktally::workloads::{Identity, Kind, short_id};

/// The most bytes in the `id` label, and in any other.
const MAX_ID_BYTES: usize = 1024;
const MAX_NAME_BYTES: usize = 256;

/// The `id` of series that are no cgroup; that of a cgroup begins with `/`.
pub(super) const IDLE: &str = "(idle)";
pub(super) const ENDED: &str = "(ended)";
pub(super) const OVERFLOW: &str = "(overflow)";

/// Labels as they are exported. Series are keyed by this text and not by the kernel's bytes, so
/// two names that read alike share one series.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Labels {
    pub id: String,
    pub name: String,
    pub image: String,
    pub pod: String,
    pub namespace: String,
    pub container: String,
    pub unit: String,
    pub workload: String,
}

impl Labels {
    pub fn with_id(id: &str) -> Self {
        Self {
            id: clipped(id, MAX_ID_BYTES),
            ..Self::default()
        }
    }

    /// The labels of the series in which `cgroup` is counted: those that its group has in common.
    pub fn of(cgroup: &Name, identity: &Identity, query: &Query) -> Self {
        let group = || Self::with_id(&query.key(cgroup, identity).label().text());
        let path =
            |cgroup: &Name| Self::with_id(&format!("/{}", cgroup.text().trim_start_matches('/')));
        let mut labels = match query.by {
            _ if !query.selects(identity) => return group(),
            By::Container => path(&identity.cgroup),
            By::Cgroup => path(cgroup),
            _ => group(),
        };
        let text = |name: &Name| clipped(&name.text(), MAX_NAME_BYTES);
        let in_full = matches!(query.by, By::Container | By::Cgroup);
        if in_full {
            labels.name = text(&identity.name);
            labels.container = text(&identity.container);
        }
        if in_full || matches!(query.by, By::Image) {
            labels.image = text(&identity.image);
        }
        if in_full || matches!(query.by, By::Pod) {
            labels.pod = text(&identity.pod);
        }
        if in_full || matches!(query.by, By::Pod | By::Workload | By::Namespace) {
            labels.namespace = text(&identity.namespace);
        }
        if in_full || query.by == By::Workload || !labels.pod.is_empty() {
            labels.workload = text(&identity.workload);
        }
        // A machine is one container, however many units it runs.
        let is_one_unit = query.by == By::Container && identity.kind != Kind::Machine;
        if is_one_unit || matches!(query.by, By::Cgroup | By::Unit) {
            labels.unit = text(&identity.unit);
        }
        labels
    }

    /// The lasting series into which this one is folded. It keeps the labels that the runs of a job
    /// have in common; outside Kubernetes a container's name is often made up for one run, and so
    /// is the id that stands for a pause container's name.
    pub fn once_ended(&self) -> Self {
        let mut ended = Self::with_id(ENDED);
        if self.id != ENDED {
            ended.image.clone_from(&self.image);
            ended.namespace.clone_from(&self.namespace);
            if !self.pod.is_empty() && self.container != short_id(&self.name) {
                ended.container.clone_from(&self.container);
            }
            if self.workload_outlasts_it() {
                ended.workload.clone_from(&self.workload);
            }
            if self.unit_outlasts_it() {
                ended.unit.clone_from(&self.unit);
            }
        }
        ended
    }

    /// False for a workload that is only this pod, container or unit under another label.
    fn workload_outlasts_it(&self) -> bool {
        if self.workload == self.id {
            true
        } else if !self.pod.is_empty() {
            self.workload != format!("{}/{}", self.namespace, self.pod)
        } else if !self.container.is_empty() {
            self.workload != self.container
        } else {
            self.unit_outlasts_it()
        }
    }

    /// A timer runs its service again. Scopes, instances and `systemd-run` name each run anew.
    fn unit_outlasts_it(&self) -> bool {
        let name = self.unit.rsplit('/').next().unwrap_or_default();
        name.ends_with(".service") && !name.contains('@') && !name.starts_with("run-")
    }
}

/// A text that is cut ends in a hash of the whole, so that it keeps a series of its own.
fn clipped(text: &str, max_bytes: usize) -> String {
    if text.len() <= max_bytes {
        return text.to_owned();
    }
    let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(text);
    let ending = format!("~{hash:016x}");
    text[..text.floor_char_boundary(max_bytes - ending.len())].to_owned() + &ending
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_names_are_cut_between_characters_and_stay_apart() {
        let [a, b] =
            ['a', 'b'].map(|end| Labels::with_id(&format!("{}{end}", "é".repeat(MAX_ID_BYTES))));
        assert_eq!(a.id.len(), MAX_ID_BYTES - 1);
        assert_ne!(a, b);
    }

    #[test]
    fn the_runs_of_a_job_end_in_one_series() {
        let run = |pod: &str, container: &str, id: &str| Labels {
            id: format!("/{id}"),
            name: id.into(),
            image: "backup:2".into(),
            pod: pod.into(),
            namespace: String::new(),
            container: container.into(),
            ..Labels::default()
        };
        let ended = run("backup-1", "dump", "a").once_ended();
        assert_eq!(ended, run("backup-2", "dump", "b").once_ended());
        assert_eq!((&*ended.container, &*ended.image), ("dump", "backup:2"));
        assert_eq!(
            run("", "odd_ada", "a").once_ended(),
            run("", "shy_bo", "b").once_ended()
        );
        assert_eq!(ended.once_ended(), Labels::with_id(ENDED));
        let pause = |pod, digit: &str| run(pod, &digit.repeat(12), &digit.repeat(64)).once_ended();
        assert_eq!(pause("backup-1", "a"), pause("backup-2", "b"));
    }

    #[test]
    fn an_ended_series_keeps_only_names_that_come_again() {
        for (pod, container, unit, workload, kept) in [
            ("backup-7xk2p", "dump", "", "ci/backup", "|ci/backup"),
            ("debug", "sh", "", "ci/debug", "|"),
            ("", "shop-db-1", "", "shop/db", "|shop/db"),
            ("", "slurm/47", "", "slurm/47", "|"),
            (
                "",
                "",
                "apt.service",
                "apt.service",
                "apt.service|apt.service",
            ),
            ("", "", "session-5.scope", "session-5.scope", "|"),
            ("", "", "sshd@7.service", "sshd@7.service", "|"),
        ] {
            let labels = Labels {
                namespace: "ci".into(),
                pod: pod.into(),
                container: container.into(),
                unit: unit.into(),
                workload: workload.into(),
                ..Labels::with_id("/a")
            };
            let ended = labels.once_ended();
            assert_eq!(format!("{}|{}", ended.unit, ended.workload), kept);
        }
    }
}
