use libbpf_rs::btf::types::{Array, Int, Ptr, Struct};
use libbpf_rs::btf::{BtfType, HasSize, ReferencesType};
use libbpf_rs::libbpf_sys as c;

use super::btf::{Btf, Found, file};
use super::*;

const STRINGS: &[u8] = b"\0int\0pid\0pid_t\0numbers\0next\0state\0OFF\0other\0";
/// A kind that no kernel has yet.
const NEW_KIND: u32 = 40;

fn name(name: &str) -> u32 {
    let name = format!("\0{name}\0");
    let at = STRINGS
        .windows(name.len())
        .position(|w| w == name.as_bytes());
    at.unwrap() as u32 + 1
}

fn info(kind: u32, length: u32) -> u32 {
    kind << 24 | length
}

/// `struct pid { const pid_t numbers[3]; enum state state; struct other *next; }` has the id 9.
#[rustfmt::skip]
fn types() -> Vec<u32> {
    [
        &[name("other"), info(c::BTF_KIND_STRUCT, 0), 0][..],
        &[name("int"), info(c::BTF_KIND_INT, 0), 4, c::BTF_INT_SIGNED << 24 | 32],
        &[name("pid_t"), info(c::BTF_KIND_TYPEDEF, 0), 2],
        &[0, info(c::BTF_KIND_CONST, 0), 3],
        &[0, info(c::BTF_KIND_ARRAY, 0), 0, 4, 2, 3],
        &[0, info(c::BTF_KIND_PTR, 0), 1],
        &[name("state"), info(c::BTF_KIND_ENUM, 1), 4, name("OFF"), 7],
        &[name("pid"), info(c::BTF_KIND_TYPEDEF, 0), 2],
        &[name("pid"), info(c::BTF_KIND_STRUCT, 3), 24],
        &[name("numbers"), 5, 0, name("state"), 7, 96, name("next"), 6, 128],
    ]
    .concat()
}

#[test]
fn libbpf_finds_the_same_layout_in_the_excerpt() {
    let (found, excerpt) = select(&file(&types(), STRINGS)).unwrap();
    assert_eq!(found, [Found { name: "pid", id: 9 }]);
    let excerpt = Some(in_memory(&excerpt).unwrap());
    let types = KernelTypes { found, excerpt };
    assert_eq!(types.perf_event(), None);

    let read = libbpf_rs::Btf::from_path(types.excerpt().unwrap()).unwrap();
    assert!(read.type_by_name::<Struct<'_>>("other").is_none());
    let pid: Struct<'_> = read.type_by_name("pid").unwrap();
    let members: Vec<_> = pid.iter().collect();
    let places = members
        .iter()
        .map(|m| format!("{:?} {:?}", m.name.unwrap(), m.attr));
    let expected = [("numbers", 0), ("state", 96), ("next", 128)];
    let expected = expected.map(|(name, at)| format!("{name:?} Normal {{ offset: {at} }}"));
    assert_eq!(
        (pid.size(), Vec::from_iter(places)),
        (24, expected.to_vec())
    );

    let numbers: Array<'_> = read.type_by_id(members[0].ty).unwrap();
    let number: BtfType<'_> = read.type_by_id(numbers.ty()).unwrap();
    let number = Int::try_from(number.skip_mods_and_typedefs()).unwrap();
    assert_eq!((numbers.capacity(), number.bits), (3, 32));
    let next: Ptr<'_> = read.type_by_id(members[2].ty).unwrap();
    assert_eq!(u32::from(next.referenced_type_id()), 0);
}

#[test]
fn a_new_kind_is_skipped_if_the_file_describes_it() {
    let newer = [&[0, info(NEW_KIND, 2), 0, 1, 2, 2, 3, 3][..], &types()].concat();
    let mut bytes = file(&newer, STRINGS);
    assert!(Btf::parse(&bytes).is_none());

    let mut kinds = vec![[0_u8; 4]; NEW_KIND as usize];
    kinds.push([4, 8, 0, 0]);
    let place = [bytes.len() - 24, size_of_val(&*kinds)].map(|n| (n as u32).to_ne_bytes());
    bytes.splice(24..24, place.concat());
    bytes[4..8].copy_from_slice(&32_u32.to_ne_bytes());
    bytes.extend(kinds.concat());
    let found = Btf::parse(&bytes).unwrap().find(&wanted());
    assert_eq!(
        found,
        [Found {
            name: "pid",
            id: 10
        }]
    );
}

#[test]
fn a_damaged_file_causes_no_panic() {
    let whole = file(&types(), STRINGS);
    for length in 0..whole.len() {
        assert!(select(&whole[..length]).is_none(), "{length} bytes");
    }
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..20_000 {
        let mut damaged = whole.clone();
        damaged[random.usize(..whole.len())] = random.u8(..);
        select(&damaged);
    }
}

#[test]
fn the_structures_are_those_that_the_programs_declare() {
    let header = include_str!("../../../../bpf/kernel.h");
    let relocated = header.split("#pragma clang attribute").nth(1).unwrap();
    let declared = relocated.lines().filter_map(|line| {
        let name = line.strip_prefix("struct ")?.strip_suffix(" {")?;
        Some(name).filter(|name| !name.contains("___"))
    });
    assert_eq!(Vec::from_iter(declared), STRUCTURES);
}
