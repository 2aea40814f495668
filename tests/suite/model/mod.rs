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

use crate::support::process::eventually;
use crate::support::{Suite, model};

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

/// The kernel closes the counters of a BPF run a moment after that has ended.
fn wait_until_all_are_closed() {
    assert!(eventually(|| model::statistic("live") == 0));
}
