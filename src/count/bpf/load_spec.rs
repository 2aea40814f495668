//! What a run asks to have loaded.

use std::os::fd::OwnedFd;

use super::object::FLUSH;
use super::row_table::Demand;
use crate::sys::bpf::types::{limit, owner_kind, settings};

/// What one kind of owner asks to have loaded.
pub(super) struct LoadSpec {
    /// Its own settings; loading adds those about counters and rows.
    pub settings: settings,
    pub programs: Vec<&'static str>,
    /// The programs of which no run may be skipped.
    pub vital: Vec<&'static str>,
    /// The sizes of its maps.
    pub entries: Vec<(&'static str, u32)>,
    pub value_bytes: Vec<(&'static str, u32)>,
    pub rows: Demand,
    pub watched: Option<(OwnedFd, u32)>,
}

impl LoadSpec {
    pub fn new(owner: owner_kind) -> Self {
        Self {
            settings: settings {
                layout_version: limit::LAYOUT_VERSION.0,
                owner: owner.0,
                ..settings::default()
            },
            programs: vec![FLUSH],
            vital: Vec::new(),
            entries: Vec::new(),
            value_bytes: Vec::new(),
            rows: Demand::default(),
            watched: None,
        }
    }
}
