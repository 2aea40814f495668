//! The labels that say whom a series belongs to.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use ktally::view::{By, Query};
use ktally::workloads::{Identity, Kind};
use ktally::{GroupKey, Name};

/// The most bytes in the `id` label, and in any other.
const MAX_ID_BYTES: usize = 1024;
const MAX_NAME_BYTES: usize = 256;

/// The `id` of series that are no cgroup; that of a cgroup begins with `/`.
pub(super) const IDLE: &str = "(idle)";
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

    pub fn with_workload(workload: &str) -> Self {
        Self {
            workload: clipped(workload, MAX_NAME_BYTES),
            ..Self::default()
        }
    }

    /// The labels of the lasting series in which a cgroup is counted, whatever the grouping.
    pub fn of_workload(identity: &Identity, query: &Query) -> Self {
        if !query.selects(identity) || identity.workload.as_bytes().is_empty() {
            return Self::with_workload(&GroupKey::unselected(identity).label().text());
        }
        Self {
            namespace: clipped(&identity.namespace.text(), MAX_NAME_BYTES),
            ..Self::with_workload(&identity.workload.text())
        }
    }

    /// The names and values that a container's series has.
    pub fn container_pairs(&self) -> [(&'static str, &str); 8] {
        [
            ("container", &self.container),
            ("id", &self.id),
            ("image", &self.image),
            ("name", &self.name),
            ("namespace", &self.namespace),
            ("pod", &self.pod),
            ("unit", &self.unit),
            ("workload", &self.workload),
        ]
    }

    pub fn workload_pairs(&self) -> [(&'static str, &str); 2] {
        [("namespace", &self.namespace), ("workload", &self.workload)]
    }

    /// The most bytes that they take in a line.
    pub fn width(&self) -> usize {
        let width = |(name, value): &(&str, &str)| {
            let escapes = value.matches(['"', '\\']).count();
            name.len() + r#"="","#.len() + value.len() + escapes
        };
        let generation = r#"generation="4294967295","#.len();
        match self.id.is_empty() {
            true => self.workload_pairs().iter().map(width).sum(),
            false => self.container_pairs().iter().map(width).sum::<usize>() + generation,
        }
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
}
