//! Tracepoints by name or glob.

use glob::Pattern;

use super::fault::{Fault, Resolved};
use super::spec::{glob_matches, is_glob};
use crate::host::tracefs::Tracefs;
use crate::model::explanation::{Explanation, Remedy};

fn see_list(cause: Explanation) -> Explanation {
    cause.remedy([Remedy::ListTracepoints])
}

/// The name and id of each tracepoint that `system:event` stands for, in directory order.
pub(super) fn find<'a>(
    tracefs: &Tracefs,
    system: &'a str,
    event: &'a str,
) -> Resolved<'a, Vec<(String, u64)>> {
    if let Some(id) = tracefs.id(system, event)? {
        return Ok(vec![(format!("{system}:{event}"), id)]);
    }
    let (system_pattern, event_pattern) = (pattern(system)?, pattern(event)?);
    let systems = tracefs.systems()?;
    let mut found = Vec::new();
    let mut searched = Vec::new();
    for system in systems.iter().filter(|s| glob_matches(&system_pattern, s)) {
        let events = tracefs.events(system)?;
        for event in events.iter().filter(|e| glob_matches(&event_pattern, e)) {
            if let Some(id) = tracefs.id(system, event)? {
                found.push((format!("{system}:{event}"), id));
            }
        }
        searched.push(events);
    }
    if !found.is_empty() {
        Ok(found)
    } else if searched.is_empty() {
        Err(Fault::unknown(
            "tracepoint system",
            system,
            systems.to_vec(),
            see_list,
        ))
    } else if is_glob(event) {
        Err(Fault::with_remedy(
            event,
            "no tracepoint matches",
            Remedy::ListTracepoints,
        ))
    } else {
        Err(Fault::unknown(
            "tracepoint",
            event,
            searched.concat(),
            see_list,
        ))
    }
}

fn pattern(text: &str) -> Resolved<'_, Pattern> {
    Pattern::new(text).map_err(|error| Fault::new(text, format!("bad pattern: {}", error.msg)))
}
