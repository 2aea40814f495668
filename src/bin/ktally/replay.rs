//! What the subcommands that replay a recording have in common.

use anyhow::{Result, ensure};
use ktally::WaitDetail;
use ktally::recording::Replay;
use ktally::view::View;

use crate::wall_clock;

/// A line for each thing that has turned out to be missing since the last call.
pub(crate) fn notices(replay: &mut Replay) -> Vec<String> {
    let notices = replay.take_notices().into_iter();
    Vec::from_iter(notices.map(|notice| notice.describe(wall_clock::local)))
}

/// Refuses a view that the recording cannot fill. `waits` is what the caller needs in any case.
pub(crate) fn ensure_recorded(replay: &Replay, view: &View, waits: WaitDetail) -> Result<()> {
    ensure!(
        !view.query.by.needs_processes(),
        "a recording holds cgroups and no processes; use --by container or --by cgroup"
    );
    let needed = waits.max(view.columns.needs_waits(view.sort));
    let detail = match needed {
        WaitDetail::Interference => "interference",
        _ => "causes",
    };
    ensure!(
        replay.header().waits >= needed,
        "this needs waits that were not recorded; record with --waits {detail}"
    );
    Ok(())
}
