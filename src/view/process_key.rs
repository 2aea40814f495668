//! What tells one group of processes from another.

use crate::model::name::Name;
use crate::model::process::Process;

const REST: &str = "(other)";

/// One process of a container, all that have one name, or the rest of that container.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct ProcessKey {
    /// The label of the container. Outside containers, it is that of the unit, or `(host)`.
    pub container: Name,
    /// See [`Process::command`]. `None` for the work that is not kept apart by process.
    pub command: Option<Name>,
    /// Which process it is, if it is only one. It may have run in several cgroups of the container.
    pub id: Option<ProcessId>,
}

/// The fields of a [`Process`] that tell it from others of its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct ProcessId {
    /// See [`Process::pid`].
    pub pid: u32,
    /// See [`Process::container_pid`].
    pub container_pid: u32,
    /// See [`Process::start_time`].
    pub start_time: u64,
    /// See [`Process::exited`].
    pub exited: bool,
}

impl ProcessId {
    pub(super) fn of(process: &Process) -> Self {
        Self {
            pid: process.pid,
            container_pid: process.container_pid,
            start_time: process.start_time,
            exited: process.exited,
        }
    }
}

impl ProcessKey {
    /// Its label without the container: `nginx`, `nginx[4711/7]` with the pids on the host and in the
    /// container, `ls[815] (exited)`, or `(other)`.
    pub fn short_label(&self) -> Name {
        let Some(command) = &self.command else {
            return REST.into();
        };
        let Some(id) = self.id else {
            // A process chooses its name, and must not pass for the rest.
            return match command.as_bytes() == REST.as_bytes() {
                true => format!("'{REST}'").as_str().into(),
                false => command.clone(),
            };
        };
        let inner = (id.container_pid != id.pid).then(|| format!("/{}", id.container_pid));
        let mark = if id.exited { " (exited)" } else { "" };
        let suffix = format!("[{}{}]{mark}", id.pid, inner.unwrap_or_default());
        [command.as_bytes(), suffix.as_bytes()].concat()[..].into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_command_has_the_label_of_the_rest() {
        let label = |command: Option<&str>| {
            let (container, command) = ("web".into(), command.map(Name::from));
            let key = ProcessKey {
                container,
                command,
                id: None,
            };
            key.short_label().to_string()
        };
        assert_eq!(
            [None, Some("(other)"), Some("sh")].map(label),
            ["(other)", "'(other)'", "sh"]
        );
    }
}
