//! The container of a recording's files: compressed blocks, each with a checksum.

use std::io::Read;

use miniz_oxide::deflate::core::{
    CompressionStrategy, CompressorOxide, TDEFLFlush, TDEFLStatus, compress_to_output,
    create_comp_flags_from_zip_params,
};
use miniz_oxide::inflate::decompress_to_vec_with_limit;

pub(super) const VERSION: u8 = 1;
/// Of one block, both before and after compression.
pub(super) const MAX_BYTES: usize = 32 << 20;
const MAGIC: &[u8] = b"KTLY";
/// The magic, the checksum, the version, the kind and the length.
const HEAD: usize = 14;
/// The checksum covers everything from here on.
const CHECKED: usize = 8;
/// Higher levels cost twice the time and save about 1%.
const LEVEL: i32 = 3;
/// A shorter part of the content is not worth a Huffman code of its own.
const LONG_PART: usize = 100;
/// After so many wrong checksums, the rest of a file is skipped.
const MAX_FAULTS: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Start = 1,
    Frames = 2,
    Moments = 3,
}

/// A block whose checksum is right.
#[derive(Debug)]
pub(super) struct Block<'a> {
    pub version: u8,
    kind: u8,
    compressed: &'a [u8],
}

impl Block<'_> {
    pub fn is(&self, kind: Kind) -> bool {
        (self.version, self.kind) == (VERSION, kind as u8)
    }

    pub fn content(&self) -> Option<Vec<u8>> {
        decompress_to_vec_with_limit(self.compressed, MAX_BYTES).ok()
    }
}

/// The block whose content is all of `parts`; `None` if a reader would refuse its size.
pub(super) fn pack(kind: Kind, parts: &[impl AsRef<[u8]>]) -> Option<Vec<u8>> {
    let compressed = compress(parts)?;
    let size: usize = parts.iter().map(|part| part.as_ref().len()).sum();
    if size.max(compressed.len()) > MAX_BYTES {
        return None;
    }
    let length = (compressed.len() as u32).to_le_bytes();
    let checked = [&[VERSION, kind as u8][..], &length, &compressed].concat();
    Some([MAGIC, &crc32fast::hash(&checked).to_le_bytes(), &checked].concat())
}

/// One stream, with a Huffman code for each long part.
fn compress(parts: &[impl AsRef<[u8]>]) -> Option<Vec<u8>> {
    // Among measurements, short repeats are chance and cost more than they save.
    let flags = create_comp_flags_from_zip_params(LEVEL, 0, CompressionStrategy::Filtered as i32);
    let (mut compressor, mut output) = (CompressorOxide::new(flags), Vec::new());
    let mut add = |bytes: &[u8], flush| {
        compress_to_output(&mut compressor, bytes, flush, |more| {
            output.extend_from_slice(more);
            true
        })
    };
    let mut pending = 0;
    for part in parts.iter().map(AsRef::as_ref) {
        if pending.min(part.len()) >= LONG_PART {
            add(&[], TDEFLFlush::Partial);
            pending = 0;
        }
        let (_, taken) = add(part, TDEFLFlush::None);
        pending += Some(taken).filter(|&taken| taken == part.len())?;
    }
    let (status, _) = add(&[], TDEFLFlush::Finish);
    (status == TDEFLStatus::Done).then_some(output)
}

fn word(bytes: &[u8], at: usize) -> Option<u32> {
    Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?))
}

/// The size of the block with which `bytes` begin, as its head gives it.
fn size(bytes: &[u8]) -> Option<usize> {
    let length = word(bytes, HEAD - 4)? as usize;
    (length <= MAX_BYTES).then_some(HEAD + length)
}

/// Reads no more of a file than its first `count` blocks.
pub(super) fn read_first(mut file: impl Read, count: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    for _ in 0..count {
        let start = bytes.len();
        let mut more = |bytes: &mut _, n: usize| (&mut file).take(n as u64).read_to_end(bytes);
        // What cannot be read is missing, and the caller finds no block there.
        let _ = more(&mut bytes, HEAD);
        let rest = size(&bytes[start..]).map_or(0, |size| size - HEAD);
        let _ = more(&mut bytes, rest);
    }
    bytes
}

/// The whole blocks of a file, in order.
#[derive(Debug, Default)]
pub(super) struct Blocks {
    bytes: Vec<u8>,
    offset: usize,
    faults: usize,
    /// True once something that is no whole block has been skipped.
    pub is_damaged: bool,
}

impl Blocks {
    pub fn new(bytes: Vec<u8>) -> Self {
        Self {
            bytes,
            ..Self::default()
        }
    }

    /// Finds out whether any part is damaged, before the first block is taken.
    pub fn check(&mut self) {
        while self.next().is_some() {}
        (self.offset, self.faults) = (0, 0);
    }

    pub fn next(&mut self) -> Option<Block<'_>> {
        while self.offset < self.bytes.len() && self.faults < MAX_FAULTS {
            let rest = &self.bytes[self.offset..];
            if rest.starts_with(MAGIC) {
                let block = size(rest).and_then(|size| rest.get(..size));
                if let Some(block) = block
                    && word(block, MAGIC.len()) == Some(crc32fast::hash(&block[CHECKED..]))
                {
                    self.offset += block.len();
                    return Some(Block {
                        version: block[CHECKED],
                        kind: block[CHECKED + 1],
                        compressed: &block[HEAD..],
                    });
                }
                self.faults += 1;
            }
            self.is_damaged = true;
            self.offset += 1;
        }
        None
    }
}
