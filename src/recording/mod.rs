//! Frames on disk. A [`Writer`] keeps them in a directory, and a [`Recording`] gives them back.
//!
//! `docs/recording-format.md` describes the files.

// `stored` has the types that are on disk. `encode` and `decode` translate frames to and from them,
// with `columns` for the numbers, and `block` puts the result in a file.

mod block;
mod columns;
mod decode;
mod encode;
mod files;
mod names;
mod notice;
mod reader;
mod replay;
mod rows;
mod segment;
mod setup;
mod stored;
#[cfg(test)]
mod tests;
mod writer;

pub use self::notice::Notice;
pub use self::reader::Recording;
pub use self::replay::Replay;
pub use self::rows::FrameSum;
pub use self::segment::Moment;
pub use self::setup::Setup;
pub use self::writer::{Retention, Writer};
