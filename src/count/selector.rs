//! Which cgroups the user asked for, and under which names.

use std::ffi::CString;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::event::Event;
use crate::model::error::{Error, ErrorKind, Result};
use crate::model::explanation::Remedy;
use crate::model::name::Name;
use crate::model::plan::Selection;
use crate::sys::posix_regex::BasicRegex;

/// The most bytes in a pattern. Longer ones can exhaust the C library's compiler.
const MAX_PATTERN: usize = 4096;

/// One name or pattern that selects a cgroup.
pub(super) struct Choice {
    /// The name to print.
    pub name: Name,
    /// The position of the name in the user's list; 0 for patterns.
    pub rank: usize,
}

#[derive(Default)]
pub(super) struct Selector {
    rule: Rule,
    /// The names or patterns as given, and whether each has matched.
    given: Vec<(Name, bool)>,
}

#[derive(Default)]
enum Rule {
    Names {
        /// From a path to the positions of its spellings in `given`.
        ranks: FxHashMap<Vec<u8>, Vec<usize>>,
        ancestors: FxHashSet<Vec<u8>>,
    },
    Patterns {
        patterns: Vec<BasicRegex>,
        /// For each, the bytes with which every matching path begins.
        prefixes: Vec<Vec<u8>>,
    },
    #[default]
    All,
}

impl Selector {
    pub fn new(selection: &Selection, events: &[Event]) -> Result<Self> {
        let distinct = |names: &mut dyn Iterator<Item = &Name>| -> Vec<Name> {
            let mut seen = FxHashSet::default();
            names.filter(|name| seen.insert(*name)).cloned().collect()
        };
        let given = match selection {
            Selection::Partition => return Ok(Self::default()),
            Selection::Names(given) | Selection::Patterns(given) => distinct(&mut given.iter()),
            Selection::PerEvent => distinct(&mut events.iter().filter_map(|e| e.cgroup.as_ref())),
        };
        Ok(Self {
            rule: match selection {
                Selection::Patterns(_) => patterns_rule(&given)?,
                _ => names_rule(&given)?,
            },
            given: given.into_iter().map(|name| (name, false)).collect(),
        })
    }

    /// The rows that the cgroup at `path` is to have.
    pub fn choose(&mut self, path: &[u8]) -> Vec<Choice> {
        let by_path = || {
            vec![Choice {
                name: printed(path),
                rank: 0,
            }]
        };
        match &self.rule {
            Rule::All => by_path(),
            Rule::Names { ranks, .. } => {
                let choose = |&rank: &usize| {
                    let (name, matched) = &mut self.given[rank];
                    *matched = true;
                    let name = printed(name.as_bytes());
                    Choice { name, rank }
                };
                ranks.get(path).into_iter().flatten().map(choose).collect()
            }
            Rule::Patterns { patterns, .. } => {
                let text = CString::new(path).unwrap_or_default();
                let mut chosen = false;
                for (pattern, (_, matched)) in patterns.iter().zip(&mut self.given) {
                    if !(chosen && *matched) && pattern.is_match(&text) {
                        (chosen, *matched) = (true, true);
                    }
                }
                if chosen { by_path() } else { Vec::new() }
            }
        }
    }

    /// False if nothing below `path` can be chosen.
    pub fn may_choose_below(&self, path: &[u8]) -> bool {
        match &self.rule {
            Rule::Names { ancestors, .. } => ancestors.contains(path),
            Rule::Patterns { prefixes, .. } => {
                let below = path.iter().chain(b"/");
                let fits = |prefix: &Vec<u8>| below.clone().zip(prefix).all(|(a, b)| a == b);
                path.is_empty() || prefixes.iter().any(fits)
            }
            Rule::All => true,
        }
    }

    /// How many cgroups can be chosen at one time, if that is known.
    pub fn most_choices(&self) -> Option<usize> {
        matches!(self.rule, Rule::Names { .. }).then_some(self.given.len())
    }

    pub fn name_at(&self, rank: usize) -> &Name {
        &self.given[rank].0
    }

    pub fn unmatched(&self) -> Vec<Name> {
        let unmatched = self.given.iter().filter(|(_, matched)| !matched);
        unmatched.map(|(name, _)| name.clone()).collect()
    }
}

fn printed(name: &[u8]) -> Name {
    match name.strip_prefix(b"/").unwrap_or(name) {
        b"" => "/".into(),
        relative => relative.into(),
    }
}

fn names_rule(names: &[Name]) -> Result<Rule> {
    let mut ranks = FxHashMap::<_, Vec<_>>::default();
    let mut ancestors = FxHashSet::default();
    for (rank, name) in names.iter().enumerate() {
        let mut components = Vec::new();
        for component in name.as_bytes().split(|&b| b == b'/') {
            match component {
                b"" | b"." => {}
                b".." if components.pop().is_some() => {}
                b".." => {
                    let message = format!("cgroup '{name}' lies above the root of the cgroup tree");
                    return Err(
                        Error::new(ErrorKind::InvalidInput, message).remedy(Remedy::NameCgroupRoot)
                    );
                }
                _ => components.push(component),
            }
        }
        ancestors.extend((0..components.len()).map(|depth| components[..depth].join(&b'/')));
        ranks.entry(components.join(&b'/')).or_default().push(rank);
    }
    Ok(Rule::Names { ranks, ancestors })
}

fn patterns_rule(patterns: &[Name]) -> Result<Rule> {
    let compile = |pattern: &Name| {
        // Paths are matched without their leading slash, so one in the pattern means "from the
        // root" only where it follows `^`; an empty element is the root.
        let source = match pattern.as_bytes() {
            b"" | b"/" => b"^$".to_vec(),
            [b'^', b'/', rest @ ..] => [b"^", rest].concat(),
            [b'/', rest @ ..] => [br"\(^\|/\)", rest].concat(),
            other => other.to_vec(),
        };
        check_size(&source)
            .and_then(|()| compile_for_one_pass(&source))
            .map(|compiled| (compiled, fixed_prefix(&source).to_vec()))
            .map_err(|cause| {
                let shown: String = pattern.text().chars().take(80).collect();
                let message = format!(
                    "bad cgroup pattern '{shown}': {cause}; patterns are POSIX basic regular expressions, as in grep"
                );
                Error::new(ErrorKind::InvalidInput, message)
            })
    };
    let (patterns, prefixes) = patterns.iter().map(compile).collect::<Result<_>>()?;
    Ok(Rule::Patterns { patterns, prefixes })
}

/// The plain characters after a leading `^`.
fn fixed_prefix(pattern: &[u8]) -> &[u8] {
    let has_alternatives = pattern.windows(2).any(|pair| pair == br"\|");
    let Some(rest) = pattern.strip_prefix(b"^").filter(|_| !has_alternatives) else {
        return b"";
    };
    let is_plain = |byte: &&u8| byte.is_ascii() && !br".[\*^$".contains(byte);
    let length = rest.iter().take_while(is_plain).count();
    // A repeat may make the last one optional.
    let is_repeated = matches!(rest.get(length), Some(b'*' | b'\\'));
    &rest[..length.saturating_sub(is_repeated.into())]
}

/// The C library tries an unanchored pattern from every position, which a long name makes slow.
fn compile_for_one_pass(pattern: &[u8]) -> Result<BasicRegex, String> {
    let as_given = BasicRegex::new(pattern)?;
    // Wrapping the pattern in another group would change what its back-references refer to.
    let has_references = pattern
        .windows(2)
        .any(|pair| matches!(pair, [b'\\', b'1'..=b'9']));
    if has_references {
        return Ok(as_given);
    }
    BasicRegex::new(&[br"^.*\(", pattern, br"\)"].concat())
}

/// The compiler expands `\{m,n\}` into copies, so repeats inside repeats multiply.
fn check_size(pattern: &[u8]) -> Result<(), String> {
    let mut size = pattern.len();
    // Without a group, a repeat copies one character; two repeats in a row count as a group.
    let nested = pattern.windows(2).any(|pair| pair == br"\(")
        || pattern.windows(3).any(|three| three == br"}\{");
    for repeat in String::from_utf8_lossy(pattern).split(r"\{").skip(1) {
        let bounds = repeat.split('\\').next().unwrap_or_default().split(',');
        let most = bounds
            .filter_map(|bound| bound.parse().ok())
            .max()
            .unwrap_or(1);
        size = if nested {
            size.saturating_mul(most.max(1))
        } else {
            size.saturating_add(most)
        };
    }
    if pattern.len() > MAX_PATTERN
        || size
            > if nested {
                64 * MAX_PATTERN
            } else {
                MAX_PATTERN
            }
    {
        return Err(format!("it expands past the limit of {MAX_PATTERN} bytes"));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn selector(make: fn(Vec<Name>) -> Selection, given: &[&str]) -> Result<Selector> {
        Selector::new(&make(given.iter().map(|&name| name.into()).collect()), &[])
    }

    fn chosen(selector: &mut Selector, path: &str) -> Vec<String> {
        let choices = selector.choose(path.as_bytes());
        choices.iter().map(|c| c.name.to_string()).collect()
    }

    #[test]
    fn each_spelling_of_a_name_has_a_row() {
        let mut names =
            selector(Selection::Names, &["a/b", "/a/b", "a/b", "a//b/", "", "x"]).unwrap();
        assert_eq!(chosen(&mut names, "a/b"), ["a/b", "a/b", "a//b/"]);
        assert_eq!(chosen(&mut names, ""), ["/"]);
        assert!(chosen(&mut names, "a").is_empty());
        assert!(names.may_choose_below(b"a") && !names.may_choose_below(b"a/b"));
        assert_eq!(names.unmatched(), ["x".into()]);
    }

    #[test]
    fn patterns_are_basic_and_unanchored() {
        let mut patterns =
            selector(Selection::Patterns, &["job.*", "a|b", "^$", "/top/.*"]).unwrap();
        assert_eq!(chosen(&mut patterns, "x/job1"), ["x/job1"]);
        assert_eq!(chosen(&mut patterns, ""), ["/"]);
        assert_eq!(chosen(&mut patterns, "top/a"), ["top/a"]);
        assert!(chosen(&mut patterns, "stop/a").is_empty());
        assert_eq!(patterns.unmatched(), ["a|b".into()]);
    }

    #[test]
    fn an_anchored_pattern_rules_other_subtrees_out() {
        for (pattern, path, expected) in [
            ("^top/a.*", "top", true),
            ("^top/a.*", "top/ab/c", true),
            ("^top/a.*", "top/b", false),
            ("^/top/a.*", "to", false),
            ("^tops*/a", "top", true),
            (r"^tops\?/a", "top", true),
            (r"^top/a\|b", "other", true),
            ("top/a.*", "other", true),
        ] {
            let patterns = selector(Selection::Patterns, &[pattern]).unwrap();
            let below = patterns.may_choose_below(path.as_bytes());
            assert_eq!(below, expected, "{pattern} below {path}");
        }
    }

    #[test]
    fn anchors_keep_their_meaning() {
        let cases = [
            ("^a", "ab", "ba"),
            ("a$", "ba", "ab"),
            (r"^a\|b$", "cb", "ba"),
            (r"\(a\)\1", "baa", "aba"),
            ("*a", "b*a", "ba"),
        ];
        for (pattern, yes, no) in cases {
            let mut patterns = selector(Selection::Patterns, &[pattern]).unwrap();
            assert_eq!(chosen(&mut patterns, yes), [yes], "{pattern}");
            assert!(chosen(&mut patterns, no).is_empty(), "{pattern}");
        }
    }

    #[test]
    fn bad_and_explosive_patterns_are_refused() {
        for pattern in ["[", r"\(\(a\{999\}\)\{999\}\)\{999\}", r"a\{30000\}"] {
            assert!(
                selector(Selection::Patterns, &[pattern]).is_err(),
                "{pattern}"
            );
        }
        assert!(selector(Selection::Patterns, &[r"\(docker\|crio\)-[0-9a-f]\{64\}"]).is_ok());
    }
}
