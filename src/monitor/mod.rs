//! From a session's growing totals to frames. This is the last stage that touches the machine.

mod builder;
mod framer;
mod gauges;
mod header;
mod live;
#[cfg(test)]
mod tests;

pub use self::builder::MonitorBuilder;
pub use self::framer::{Framer, Options};
pub use self::header::describe;
pub use self::live::Monitor;
