//! Hardware events on the model PMU, where every true count is known.

mod rates;

use crate::support::Suite;

pub fn register(suite: &mut Suite) {
    rates::register(suite);
}
