//! Frames on disk. A [`Writer`] keeps them in a directory, and a [`Recording`] gives them back.
//!
//! `docs/recording-format.md` describes the files.

// `stored` has the types that are on disk. `encode` and `decode` translate frames to and from them,
// with `columns` and `digits` for the numbers and `split` for the causes of waits, and `block` puts
// the result in a file.

mod block;
mod columns;
mod decode;
mod digits;
mod encode;
mod files;
mod names;
mod notice;
mod reader;
mod replay;
mod rows;
mod segment;
mod setup;
mod split;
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
