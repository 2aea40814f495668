//! Hardware events on the model PMU, where every true count is known.

mod package;
mod rates;

use crate::support::Suite;

pub fn register(suite: &mut Suite) {
    package::register(suite);
    rates::register(suite);
}
