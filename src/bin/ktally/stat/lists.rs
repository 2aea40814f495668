//! The comma-separated lists that options take.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use anyhow::{Context, Result, ensure};
use rustc_hash::FxHashSet;

use ktally::Name;
use ktally::plan::Selection;

/// Splits at commas; `\,` is a comma inside a name. Names keep their blanks, and may be empty.
pub(crate) fn cgroup_names(list: &OsStr) -> Vec<Name> {
    let mut names = Vec::new();
    let mut name = Vec::new();
    for &byte in list.as_bytes() {
        match (byte, name.last_mut()) {
            (b',', Some(last @ b'\\')) => *last = b',',
            (b',', _) => names.push(std::mem::take(&mut name).as_slice().into()),
            _ => name.push(byte),
        }
    }
    names.push(name.as_slice().into());
    names
}

/// The argument of `--for-each-cgroup`. One special character makes every element a pattern.
pub(super) fn cgroup_selection(list: &OsStr) -> Selection {
    let with_root_as = |root: &str| {
        let or_root = |name: Name| {
            if name.as_bytes().is_empty() {
                root.into()
            } else {
                name
            }
        };
        cgroup_names(list).into_iter().map(or_root).collect()
    };
    if list
        .as_bytes()
        .iter()
        .any(|byte| b"{}[]()|*+?^$".contains(byte))
    {
        Selection::Patterns(with_root_as("^$"))
    } else {
        Selection::Names(with_root_as("/"))
    }
}

/// Positive ids without repeats, between commas or white space, as `pgrep` and `pidof` print them.
pub(crate) fn ids(option: &str, list: &str) -> Result<Vec<u32>> {
    let mut ids = Vec::new();
    let mut seen = FxHashSet::default();
    let words = list.split(|c: char| c == ',' || c.is_whitespace());
    for word in words.filter(|word| !word.is_empty()) {
        let id = word
            .parse::<i32>()
            .ok()
            .filter(|&id| id > 0)
            .with_context(|| {
                format!(
                    "'{}' is not an id; write a list such as {option} 12,34",
                    Name::from(word)
                )
            })?;
        if seen.insert(id) {
            ids.push(id as u32);
        }
    }
    ensure!(!ids.is_empty(), "{option} needs at least one id");
    Ok(ids)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_backslash_keeps_a_comma_inside_a_name() {
        let names = cgroup_names(r"a\,b,,c\x2dd\,,e".as_ref());
        assert_eq!(names, ["a,b", "", r"c\x2dd,", "e"].map(Name::from));
    }

    #[test]
    fn one_special_character_makes_all_elements_patterns() {
        let Selection::Names(names) = cgroup_selection("a.slice,".as_ref()) else {
            panic!("a dot alone makes no pattern");
        };
        assert_eq!(names, ["a.slice", "/"].map(Name::from));
        let Selection::Patterns(patterns) = cgroup_selection("a,,b.*".as_ref()) else {
            panic!("a star makes a pattern");
        };
        assert_eq!(patterns, ["a", "^$", "b.*"].map(Name::from));
    }

    #[test]
    fn ids_are_read_as_tools_print_them() {
        assert_eq!(ids("-p", " 7, 8\r\n9 7,").unwrap(), [7, 8, 9]);
        for bad in ["", ",", "0", "-1", "x", "2147483648"] {
            assert!(ids("-p", bad).is_err(), "{bad}");
        }
    }
}
