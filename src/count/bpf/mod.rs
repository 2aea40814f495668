//! The BPF back end.

use super::open::Unit;
use super::part::Part;
use super::sheet::Sheet;
use crate::error::{Error, ErrorKind, Result};
use crate::plan::Plan;

pub(super) fn open(_: &Plan, _: &[Unit], _: &mut Sheet) -> Result<Vec<Box<dyn Part>>> {
    Err(Error::new(
        ErrorKind::Unsupported,
        "this build has no BPF back end",
    ))
}
