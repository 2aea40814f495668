//! Values that are read once, when they are first needed.

use std::cell::OnceCell;

use crate::model::error::Result;

/// `OnceCell::get_or_try_init`, which is not stable yet.
pub(super) fn get_or_try_init<T>(
    cell: &OnceCell<T>,
    read: impl FnOnce() -> Result<T>,
) -> Result<&T> {
    match cell.get() {
        Some(value) => Ok(value),
        None => read().map(|value| cell.get_or_init(|| value)),
    }
}
