//! Hardware breakpoints: `mem:ADDRESS[/LENGTH][:ACCESS]`.

use perf_event_open_sys::bindings as abi;

use super::fault::{Fault, Resolved};
use super::spec::number;
use crate::model::event::Encoding;

const MAX_LENGTH: u64 = 8;
/// The only length that the kernel accepts for a breakpoint on an instruction.
const INSTRUCTION_LENGTH: u64 = if cfg!(target_arch = "aarch64") {
    4
} else {
    size_of::<usize>() as u64
};

pub(super) fn encode<'a>(
    address: &'a str,
    length: Option<&'a str>,
    access: Option<&'a str>,
) -> Resolved<'a, Encoding> {
    let address =
        number(address).ok_or_else(|| Fault::new(address, "expected an address such as 0x1000"))?;
    let bp_type = access.map_or(Ok(abi::HW_BREAKPOINT_RW), access_bits)?;
    let length = match length {
        Some(text) => number(text)
            .filter(|length| (1..=MAX_LENGTH).contains(length))
            .ok_or_else(|| Fault::new(text, "a breakpoint covers 1 to 8 bytes"))?,
        None if bp_type == abi::HW_BREAKPOINT_X => INSTRUCTION_LENGTH,
        None => abi::HW_BREAKPOINT_LEN_4.into(),
    };
    Ok(Encoding {
        type_: abi::PERF_TYPE_BREAKPOINT,
        config: [0, address, length, 0],
        bp_type,
        ..Encoding::default()
    })
}

fn access_bits(access: &str) -> Resolved<'_, u32> {
    access.chars().try_fold(0, |bits, letter| {
        let bit = match letter {
            'r' => abi::HW_BREAKPOINT_R,
            'w' => abi::HW_BREAKPOINT_W,
            'x' => abi::HW_BREAKPOINT_X,
            _ => 0,
        };
        (bit & !bits != 0)
            .then_some(bits | bit)
            .ok_or_else(|| Fault::new(access, "the access is r, w, rw or x"))
    })
}
