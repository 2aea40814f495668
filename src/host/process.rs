//! Processes, threads and CPU times, from procfs.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::model::error::{Error, ErrorKind, Result};
use crate::model::name::Name;
use crate::model::plan::TaskSet;
use crate::model::warning::missing_tasks;

/// User and system time.
pub(crate) type CpuTimes = [Duration; 2];

/// The threads of `tasks` that exist now. It is an error if none does.
pub(crate) fn threads(tasks: &TaskSet) -> Result<BTreeSet<u32>> {
    let of_process = |pid: u32| numbered_entries(&format!("/proc/{pid}/task"));
    let (ids, found): (&[u32], BTreeSet<_>) = match tasks {
        TaskSet::Command => return Ok(BTreeSet::new()),
        TaskSet::All => return Ok(numbered_entries("/proc").flat_map(of_process).collect()),
        TaskSet::Processes(pids) => (pids, pids.iter().copied().flat_map(of_process).collect()),
        TaskSet::Threads(tids) => (
            tids,
            tids.iter().copied().filter(|&tid| exists(tid)).collect(),
        ),
    };
    if found.is_empty() {
        let message = format!("{}; look it up with `ps -eL`", missing_tasks(ids));
        return Err(Error::new(ErrorKind::NotFound, message));
    }
    Ok(found)
}

pub(crate) fn exists(tid: u32) -> bool {
    rustix::fs::stat(format!("/proc/{tid}")).is_ok()
}

/// The id of a thread's process.
pub(crate) fn leader(tid: u32) -> Option<u32> {
    let status = std::fs::read(format!("/proc/{tid}/status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    status
        .lines()
        .find_map(|line| line.strip_prefix("Tgid:")?.trim().parse().ok())
}

fn numbered_entries(directory: &str) -> impl Iterator<Item = u32> + use<> {
    let entries = std::fs::read_dir(directory).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

/// Empty if the thread has gone.
pub(crate) fn comm(tid: u32) -> Name {
    let line = std::fs::read(format!("/proc/{tid}/comm")).unwrap_or_default();
    line.strip_suffix(b"\n").unwrap_or(&line).into()
}

/// The times of all threads of a process, and optionally of the children that it has waited for.
pub(crate) fn process_times(pid: u32, children: bool) -> Option<CpuTimes> {
    parse_times(&std::fs::read(format!("/proc/{pid}/stat")).ok()?, children)
}

/// The times of all threads of a process, and those of the children that it has waited for.
pub(crate) fn own_and_reaped_times(pid: u32) -> Option<[CpuTimes; 2]> {
    let stat = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
    let (own, all) = (parse_times(&stat, false)?, parse_times(&stat, true)?);
    Some([own, [0, 1].map(|i| all[i] - own[i])])
}

/// The children of all threads of a process. One may be missed while others end.
pub(crate) fn children(pid: u32) -> impl Iterator<Item = u32> {
    numbered_entries(&format!("/proc/{pid}/task")).flat_map(move |tid| {
        let list = std::fs::read_to_string(format!("/proc/{pid}/task/{tid}/children"));
        Vec::from_iter(list.unwrap_or_default().split(' ').flat_map(str::parse))
    })
}

pub(crate) fn thread_times(tid: u32) -> Option<CpuTimes> {
    parse_times(
        &std::fs::read(format!("/proc/{tid}/task/{tid}/stat")).ok()?,
        false,
    )
}

fn parse_times(stat: &[u8], children: bool) -> Option<CpuTimes> {
    // The fields follow the command name, which may contain any character.
    let fields = std::str::from_utf8(stat.rsplit(|&b| b == b')').next()?).ok()?;
    let [user, system, child_user, child_system] = numbers(fields.split_whitespace().skip(11))?;
    Some(if children {
        [user + child_user, system + child_system].map(from_ticks)
    } else {
        [user, system].map(from_ticks)
    })
}

/// The times of each online CPU. Time at a raised nice value is user time too.
pub(crate) fn cpu_times() -> Vec<(u32, CpuTimes)> {
    let stat = std::fs::read_to_string("/proc/stat").unwrap_or_default();
    let parse = |line: &str| {
        let (cpu, fields) = line.strip_prefix("cpu")?.split_once(' ')?;
        let [user, nice, system] = numbers(fields.split_whitespace())?;
        Some((cpu.parse().ok()?, [user + nice, system].map(from_ticks)))
    };
    stat.lines().filter_map(parse).collect()
}

fn numbers<'a, const N: usize>(mut fields: impl Iterator<Item = &'a str>) -> Option<[u64; N]> {
    let mut numbers = [0; N];
    for number in &mut numbers {
        *number = fields.next()?.parse().ok()?;
    }
    Some(numbers)
}

fn from_ticks(ticks: u64) -> Duration {
    Duration::from_secs(ticks) / rustix::param::clock_ticks_per_second() as u32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_name_cannot_shift_the_fields() {
        let stat = b"7 (a) R 1 \xff) S 1 7 7 0 -1 0 10 0 0 0 100 200 300 400 20 0 1";
        assert_eq!(parse_times(stat, false), Some([100, 200].map(from_ticks)));
        assert_eq!(parse_times(stat, true), Some([400, 600].map(from_ticks)));
    }
}
