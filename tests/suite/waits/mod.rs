//! Who made a cgroup wait, in scenes whose answers are known.

mod events;
mod interference;
mod limits;
mod neighbours;
pub mod scene;

use crate::support::Suite;

pub fn register(suite: &mut Suite) {
    events::register(suite);
    interference::register(suite);
    limits::register(suite);
    neighbours::register(suite);
}
