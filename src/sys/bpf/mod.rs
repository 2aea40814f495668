//! The compiled BPF object, the types that it shares with us, and what libbpf-rs lacks.

mod kernel_btf;
mod load;
mod mapped;
mod program;
mod result;
mod run;

pub(crate) use kernel_btf::with_kernel_btf;
pub(crate) use load::{Prepared, Target, load, verifier_log};
pub(crate) use mapped::MappedWords;
pub(crate) use program::{ProgramFacts, program_ids};
pub(crate) use run::{attach, attach_iterator, iterate, run_on};
pub(crate) use skeleton::types;

/// Only its types are used: a skeleton borrows its object, so a handle could not own both.
#[allow(
    clippy::all,
    clippy::undocumented_unsafe_blocks,
    missing_debug_implementations,
    unused
)]
mod skeleton {
    include!(concat!(env!("OUT_DIR"), "/tally.skel.rs"));
}

#[repr(C, align(8))]
struct Aligned<T: ?Sized>(T);

/// The builds of the programs. Each can do all that those before it can.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Variant {
    Basic,
    WithHardware,
    WithDetail,
}

/// The ELF file with the programs. libelf reads its structures in place.
pub(crate) fn object(variant: Variant) -> &'static [u8] {
    macro_rules! built {
        ($file:literal) => {
            &Aligned(*include_bytes!(concat!(env!("OUT_DIR"), $file)))
        };
    }
    static OBJECTS: [&Aligned<[u8]>; 3] = [
        built!("/tally_0.bpf.o"),
        built!("/tally_1.bpf.o"),
        built!("/tally_2.bpf.o"),
    ];
    &OBJECTS[variant as usize].0
}

/// A structure of `bpf/shared.h`.
///
/// # Safety
///
/// It must consist of integers alone, with no padding.
pub(crate) unsafe trait Wire: plain::Plain + Default {
    fn bytes(&self) -> &[u8] {
        // SAFETY: without padding, every byte is initialised.
        unsafe { plain::as_bytes(self) }
    }

    /// Reads one from the start of `bytes`, and gives the rest.
    fn split_from(bytes: &[u8]) -> Option<(Self, &[u8])> {
        let (head, rest) = bytes.split_at_checked(size_of::<Self>())?;
        let mut value = Self::default();
        plain::copy_from_bytes(&mut value, head).ok()?;
        Some((value, rest))
    }
}

macro_rules! wire_types {
    ($($name:ident),*) => {$(
        // SAFETY: it holds only integers, so any bytes are a value.
        unsafe impl plain::Plain for types::$name {}
        // SAFETY: `shared.h` is compiled with `-Wpadded` as an error.
        unsafe impl Wire for types::$name {}
    )*};
}
wire_types!(
    settings,
    flush_request,
    message,
    process_key,
    process_message
);
