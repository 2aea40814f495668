//! Compresses a body piece by piece, so that it is never held whole.

use std::io::{self, Write};
use std::{iter, mem};

use flate2::Compression;
use flate2::write::GzEncoder;
use hyper::body::Bytes;

/// Many of the pieces are empty, since the encoder gives its output in blocks.
pub(super) fn compress(
    mut pieces: impl Iterator<Item = io::Result<Bytes>>,
) -> impl Iterator<Item = io::Result<Bytes>> {
    // The lines repeat so much that higher levels gain little for their time.
    let mut encoder = Some(GzEncoder::new(Vec::new(), Compression::fast()));
    iter::from_fn(move || {
        let open = encoder.as_mut()?;
        let output = match pieces.next() {
            Some(piece) => piece
                .and_then(|piece| open.write_all(&piece))
                .map(|()| mem::take(open.get_mut())),
            None => encoder.take()?.finish(),
        };
        Some(output.map(Bytes::from))
    })
}
