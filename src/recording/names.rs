//! A row's subject and identity as named fields, so that fields can be added without a new version.

use std::sync::Arc;

use super::stored::Names;
use crate::model::frame::FrameRow;
use crate::model::name::Name;
use crate::model::snapshot::Subject;
use crate::workloads::{Identity, Kind};

const KINDS: [(Kind, &str); 5] = [
    (Kind::Pod, "pod"),
    (Kind::Container, "container"),
    (Kind::Machine, "machine"),
    (Kind::VirtualMachine, "virtual_machine"),
    (Kind::Job, "job"),
];

/// The stored name of each field of text, and the field of [`Identity`] that has it.
macro_rules! texts {
    ($($key:literal: $field:ident,)*) => {
        fn texts(identity: &Identity) -> Names<'_> {
            vec![$(($key, identity.$field.as_bytes())),*]
        }

        fn text_mut<'a>(identity: &'a mut Identity, key: &str) -> Option<&'a mut Name> {
            match key {
                $($key => Some(&mut identity.$field),)*
                _ => None,
            }
        }
    };
}

texts! {
    "cgroup": cgroup,
    "id": id,
    "name": name,
    "image": image,
    "pod": pod,
    "pod_uid": pod_uid,
    "namespace": namespace,
    "container": container,
    "machine": machine,
    "unit": unit,
    "workload": workload,
}

pub(super) fn store(row: &FrameRow) -> Names<'_> {
    let kind = KINDS.iter().find(|(kind, _)| *kind == row.identity.kind);
    let mut names = vec![
        ("path", row.cgroup().map_or(&[][..], Name::as_bytes)),
        ("kind", kind.map_or(&[], |(_, name)| name.as_bytes())),
        ("unsettled", if row.identity.settled { b"" } else { b"1" }),
    ];
    names.extend(texts(&row.identity));
    names.retain(|(_, text)| !text.is_empty());
    names
}

pub(super) fn load(names: &Names) -> (Subject, Arc<Identity>) {
    let (mut subject, mut identity) = (Subject::Idle, Identity::default());
    identity.settled = true;
    for &(key, text) in names {
        match (key, text_mut(&mut identity, key)) {
            (_, Some(field)) => *field = text.into(),
            ("path", _) => subject = Subject::Cgroup(text.into()),
            ("unsettled", _) => identity.settled = false,
            ("kind", _) => {
                let kind = KINDS.iter().find(|(_, name)| name.as_bytes() == text);
                identity.kind = kind.map_or(Kind::Container, |(kind, _)| *kind);
            }
            _ => {}
        }
    }
    (subject, identity.into())
}

/// For a row whose names were in a damaged block.
pub(super) fn lost() -> (Subject, Arc<Identity>) {
    let keys = ["path", "cgroup", "id", "container", "workload"];
    load(&keys.map(|key| (key, &b"(name lost)"[..])).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_field_of_an_identity_is_stored() {
        let mut fields = serde_json::to_value(Identity::default()).unwrap();
        for (key, value) in fields.as_object_mut().unwrap() {
            *value = match key.as_str() {
                "kind" => "job".into(),
                "settled" => false.into(),
                _ => format!("the {key}").into(),
            };
        }
        let identity: Arc<Identity> = serde_json::from_value(fields).unwrap();
        let subject = Subject::Cgroup(b"a/\xff"[..].into());
        let row = FrameRow::new(Default::default(), subject, identity, Default::default());
        let mut names = store(&row);
        names.push(("from_a_later_release", b"x"));
        assert_eq!(load(&names), (row.subject.clone(), row.identity.clone()));
    }
}
