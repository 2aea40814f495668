//! Keeps the kernel's rows for processes in step with their births, names and deaths.

use libbpf_rs::{MapCore, MapFlags, MapHandle};
use rustc_hash::{FxHashMap, FxHashSet};

use super::channel::Channel;
use super::retirement::{Leaver, Retirements};
use crate::count::bpf::object::{Object, refusal};
use crate::count::bpf::row_sums::{LineChain, RowSums};
use crate::count::totals::{LineId, Totals};
use crate::model::error::Result;
use crate::model::name::Name;
use crate::model::process::Process;
use crate::sys::bpf::Wire;
use crate::sys::bpf::types::{local_row, message_kind, process_key, process_message};

pub(super) struct ProcessRows {
    index: MapHandle,
    spare: MapHandle,
    /// How many rows the kernel has been given and has not said that it took.
    spare_rows: usize,
    limit: usize,
    /// By pid. A process has more than one if it has run in several cgroups.
    rows: FxHashMap<u32, Vec<ProcessRow>>,
    /// How many rows each cgroup has, by its id.
    in_cgroup: FxHashMap<u64, usize>,
    /// The rows that are to be taken from the kernel.
    ended: Vec<ProcessRow>,
    /// The ids and rows of removed cgroups whose last processes may still be exiting.
    removed: Vec<(u64, Option<u32>)>,
}

struct ProcessRow {
    key: process_key,
    row: u32,
    line: LineId,
    /// Held, so that a cgroup never ends before its processes.
    cgroup_line: LineId,
}

impl ProcessRows {
    pub fn new(object: &Object, limit: u32) -> Result<Self> {
        let handle = |name| {
            MapHandle::try_from(&object.map(name)).map_err(|e| refusal("read its BPF maps", e))
        };
        Ok(Self {
            index: handle("process_rows")?,
            spare: handle("spare_processes")?,
            spare_rows: 0,
            limit: limit as usize,
            rows: FxHashMap::default(),
            in_cgroup: FxHashMap::default(),
            ended: Vec::new(),
            removed: Vec::new(),
        })
    }

    pub fn receive(&mut self, message: &process_message, sums: &mut RowSums, totals: &mut Totals) {
        let pid = message.key.tgid;
        let name = message.command.split(|&byte| byte == 0).next();
        let command = Name::from(name.unwrap_or_default());
        match message_kind(message.kind) {
            message_kind::MESSAGE_PROCESS_BIRTH => self.born(message, command, sums, totals),
            message_kind::MESSAGE_PROCESS_RENAME => {
                for row in self.rows.get(&pid).into_iter().flatten() {
                    totals.update_process(row.line, |process| process.command = command.clone());
                }
            }
            _ => {
                for row in self.rows.remove(&pid).into_iter().flatten() {
                    totals.update_process(row.line, |process| process.exited = true);
                    self.end(row);
                }
            }
        }
    }

    fn born(
        &mut self,
        birth: &process_message,
        command: Name,
        sums: &mut RowSums,
        totals: &mut Totals,
    ) {
        let (key, row) = (birth.key, birth.row);
        self.spare_rows = self.spare_rows.saturating_sub(1);
        let root = || sums.line_of(local_row::ROW_MAIN.0);
        let Some(cgroup_line) = sums.line_of(key.cgroup_row).or_else(root) else {
            return;
        };
        let line = totals.process_line(cgroup_line, |cgroup| Process {
            cgroup,
            pid: key.tgid,
            container_pid: birth.inner_pid,
            start_time: key.start_time,
            command,
            exited: false,
        });
        sums.open(row, LineChain::default().below(vec![line]), totals);
        sums.set_parent(row, key.cgroup_row);
        *self.in_cgroup.entry(key.cgroup).or_default() += 1;
        self.rows.entry(key.tgid).or_default().push(ProcessRow {
            key,
            row,
            line,
            cgroup_line,
        });
    }

    fn end(&mut self, row: ProcessRow) {
        if let Some(count) = self.in_cgroup.get_mut(&row.key.cgroup) {
            *count -= 1;
            if *count == 0 {
                self.in_cgroup.remove(&row.key.cgroup);
            }
        }
        self.ended.push(row);
    }

    pub fn note_removed(&mut self, cgroup: u64, row: Option<u32>) {
        self.removed.push((cgroup, row));
    }

    /// The removed cgroups in which no task is left. All deaths there have been sent by now.
    pub fn take_empty(&mut self, channel: &Channel) -> FxHashSet<u64> {
        let is_empty = |(_, row): &mut (u64, Option<u32>)| {
            row.is_none_or(|row| !channel.has_exiting_tasks(row))
        };
        let empty = self.removed.extract_if(.., is_empty);
        empty.map(|(cgroup, _)| cgroup).collect()
    }

    /// Ends the rows that processes have left behind in these cgroups.
    pub fn end_in(&mut self, cgroups: &FxHashSet<u64>) {
        if cgroups.iter().any(|id| self.in_cgroup.contains_key(id)) {
            self.end_where(|key| cgroups.contains(&key.cgroup));
        }
    }

    /// For when messages may have been lost, or cgroups have changed their names.
    pub fn end_all(&mut self) {
        self.end_where(|_| true);
    }

    fn end_where(&mut self, ends: impl Fn(&process_key) -> bool) {
        let mut ended = Vec::new();
        self.rows.retain(|_, rows| {
            ended.extend(rows.extract_if(.., |row| ends(&row.key)));
            !rows.is_empty()
        });
        ended.into_iter().for_each(|row| self.end(row));
    }

    /// Takes the ended rows from the kernel. If it says true, make the CPUs forget their memos.
    pub fn retire(&mut self, retirements: &mut Retirements) -> Result<bool> {
        let any = !self.ended.is_empty();
        for ended in self.ended.drain(..) {
            let deleted = self.index.delete(ended.key.bytes());
            deleted.map_err(|cause| refusal("update its BPF maps", cause))?;
            let lines = vec![ended.line, ended.cgroup_line];
            retirements.drain(Leaver::process(ended.row, lines));
        }
        Ok(any)
    }

    /// Gives the kernel free rows, up to the limit. Ended processes count against that until a
    /// snapshot has shown them, so that a fork storm costs bounded memory. True if it had none left.
    pub fn refill(&mut self, sums: &mut RowSums, totals: &Totals) -> Result<bool> {
        let (was_empty, wanted) = (self.spare_rows == 0, self.limit);
        while self.spare_rows + totals.process_lines() < wanted
            && let Some(row) = sums.take_free_row()
        {
            let pushed = self.spare.update(&[], &row.to_ne_bytes(), MapFlags::ANY);
            pushed.map_err(|cause| refusal("update its BPF maps", cause))?;
            self.spare_rows += 1;
        }
        Ok(was_empty && self.spare_rows > 0)
    }
}
