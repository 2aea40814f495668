//! Hardware events on the model PMU, where every true count is known.

mod defaults;
mod hybrid;
mod multiplexing;
mod package;
mod rates;
mod reads;
mod sharing;
mod stuck;
mod vendor;

use crate::support::Suite;

pub fn register(suite: &mut Suite) {
    defaults::register(suite);
    hybrid::register(suite);
    multiplexing::register(suite);
    package::register(suite);
    rates::register(suite);
    reads::register(suite);
    sharing::register(suite);
    stuck::register(suite);
    vendor::register(suite);
}
