//! Just enough of the BTF format to find types in the kernel's, and copy a few out. Pure.

use libbpf_rs::libbpf_sys as c;
use rustc_hash::FxHashMap;

/// Words: a name, the kind and length, and a size or another type.
const HEAD: usize = 3;
/// Bytes, without the fields that locate the table of kinds.
const OLDEST_HEADER: usize = 24;
const LENGTH_MASK: u32 = 0xff_ffff;

type Word = [u8; 4];

pub(super) struct Btf<'a> {
    words: &'a [Word],
    strings: &'a [u8],
    /// Where each type starts in `words`. The first has the id 1.
    starts: Vec<u32>,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Found {
    pub name: &'static str,
    pub id: u32,
}

impl<'a> Btf<'a> {
    /// `None` if it is damaged, or has a kind of type that it does not describe.
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let (header, body) = bytes.split_at_checked(number(bytes.as_chunks().0, 1)? as usize)?;
        let section = |field| {
            let at = |field| number(header.as_chunks().0, field).map(|n| n as usize);
            body.get(at(field)?..)?.get(..at(field + 1)?)
        };
        let (words, strings) = (section(2)?.as_chunks().0, section(4)?);
        let described: &[Word] = section(6).unwrap_or_default().as_chunks().0;
        let shapes: [_; 128] = std::array::from_fn(|kind| {
            let newer = |&[once, each, ..]: &Word| (once / 4, each / 4);
            known_shape(kind as u32).or(described.get(kind).map(newer))
        });

        let mut starts = Vec::with_capacity(words.len() / HEAD);
        let mut at = 0;
        while at < words.len() {
            let info = number(words, at + 1)?;
            let (once, each) = shapes[kind(info) as usize]?;
            starts.push(at as u32);
            at += HEAD + usize::from(once) + usize::from(each) * (info & LENGTH_MASK) as usize;
        }
        (at == words.len()).then_some(Self {
            words,
            strings,
            starts,
        })
    }

    /// All types that have one of these kinds and names, by rising id.
    pub fn find(&self, wanted: &[(u32, &'static str)]) -> Vec<Found> {
        // There are over 100,000 types, and the first letter of a name rules out nearly all.
        let mut kinds_by_letter = [0_u128; 256];
        for (kind, name) in wanted {
            kinds_by_letter[usize::from(name.as_bytes()[0])] |= 1 << kind;
        }
        let found = |(id, &start): (u32, &u32)| {
            let kind = kind(number(self.words, start as usize + 1)?);
            let name = self
                .strings
                .get(number(self.words, start as usize)? as usize..)?;
            if kinds_by_letter[usize::from(*name.first()?)] >> kind & 1 == 0 {
                return None;
            }
            let &(_, name) = wanted.iter().find(|&&(wanted_kind, wanted)| {
                wanted_kind == kind
                    && name.get(wanted.len()) == Some(&0)
                    && name.starts_with(wanted.as_bytes())
            })?;
            Some(Found { name, id })
        };
        (1..).zip(&self.starts).filter_map(found).collect()
    }

    /// A BTF file of these types and all that they hold by value. Its pointers are to `void`, and
    /// its enumerations are empty.
    pub fn excerpt(&self, roots: impl IntoIterator<Item = u32>) -> Option<Vec<u8>> {
        let mut excerpt = Excerpt::default();
        for root in roots {
            excerpt.id_for(root);
        }
        let (mut words, mut strings) = (Vec::new(), vec![0]);
        let mut rename = |offset: &mut u32| {
            let name = std::ffi::CStr::from_bytes_until_nul(self.strings.get(*offset as usize..)?);
            let name = name.ok()?.to_bytes_with_nul();
            if *offset != 0 {
                *offset = strings.len() as u32;
                strings.extend(name);
            }
            Some(())
        };
        let mut copied = 0;
        while let Some(&id) = excerpt.sources.get(copied) {
            copied += 1;
            let start = words.len();
            words.extend(self.record(id)?.iter().copied().map(u32::from_ne_bytes));
            let ([name, info, target], rest) = words[start..].split_first_chunk_mut()?;
            rename(name)?;
            match kind(*info) {
                c::BTF_KIND_INT | c::BTF_KIND_FLOAT | c::BTF_KIND_FWD => {}
                c::BTF_KIND_PTR => *target = 0,
                c::BTF_KIND_ENUM | c::BTF_KIND_ENUM64 => {
                    *info &= !LENGTH_MASK;
                    words.truncate(start + HEAD);
                }
                c::BTF_KIND_ARRAY => {
                    for element_or_index in &mut rest[..2] {
                        *element_or_index = excerpt.id_for(*element_or_index);
                    }
                }
                c::BTF_KIND_STRUCT | c::BTF_KIND_UNION => {
                    for [name, member, _offset] in rest.as_chunks_mut().0 {
                        rename(name)?;
                        *member = excerpt.id_for(*member);
                    }
                }
                // A typedef, a qualifier or a tag.
                _ => *target = excerpt.id_for(*target),
            }
        }
        Some(file(&words, &strings))
    }

    fn record(&self, id: u32) -> Option<&'a [Word]> {
        let start = *self.starts.get((id as usize).checked_sub(1)?)?;
        let next = self.starts.get(id as usize);
        (self.words).get(start as usize..next.map_or(self.words.len(), |&next| next as usize))
    }
}

/// The types to copy, in the order of their new ids.
#[derive(Default)]
struct Excerpt {
    sources: Vec<u32>,
    ids: FxHashMap<u32, u32>,
}

impl Excerpt {
    fn id_for(&mut self, source: u32) -> u32 {
        let is_void = source == 0;
        *self.ids.entry(source).or_insert_with(|| {
            self.sources.extend((!is_void).then_some(source));
            if is_void {
                0
            } else {
                self.sources.len() as u32
            }
        })
    }
}

pub(super) fn file(types: &[u32], strings: &[u8]) -> Vec<u8> {
    let [low, high] = (c::BTF_MAGIC as u16).to_ne_bytes();
    let mark = u32::from_ne_bytes([low, high, c::BTF_VERSION as u8, 0]);
    let (length, text) = (size_of_val(types) as u32, strings.len() as u32);
    let header = [mark, OLDEST_HEADER as u32, 0, length, length, text];
    let words = header.iter().chain(types).flat_map(|w| w.to_ne_bytes());
    words.chain(strings.iter().copied()).collect()
}

fn number(words: &[Word], at: usize) -> Option<u32> {
    words.get(at).copied().map(u32::from_ne_bytes)
}

fn kind(info: u32) -> u32 {
    info >> 24 & c::BTF_MAX_KIND
}

/// How many words follow a type's head: once, and for each member.
fn known_shape(kind: u32) -> Option<(u8, u8)> {
    Some(match kind {
        c::BTF_KIND_PTR
        | c::BTF_KIND_FWD
        | c::BTF_KIND_TYPEDEF
        | c::BTF_KIND_VOLATILE
        | c::BTF_KIND_CONST
        | c::BTF_KIND_RESTRICT
        | c::BTF_KIND_FUNC
        | c::BTF_KIND_FLOAT
        | c::BTF_KIND_TYPE_TAG => (0, 0),
        c::BTF_KIND_INT | c::BTF_KIND_VAR | c::BTF_KIND_DECL_TAG => (1, 0),
        c::BTF_KIND_ARRAY => (3, 0),
        c::BTF_KIND_LOC_PROTO => (0, 1),
        c::BTF_KIND_LOC_PARAM => (1, 1),
        c::BTF_KIND_ENUM | c::BTF_KIND_FUNC_PROTO => (0, 2),
        c::BTF_KIND_STRUCT
        | c::BTF_KIND_UNION
        | c::BTF_KIND_DATASEC
        | c::BTF_KIND_ENUM64
        | c::BTF_KIND_LOCSEC => (0, 3),
        _ => return None,
    })
}
