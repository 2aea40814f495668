//! No file or folder imports, however indirectly, one that imports it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use syn::visit::{self, Visit};

/// The names from the root of a crate down to a module, or those of a path as it was written.
type Names = Vec<String>;
type Imports = BTreeMap<Names, BTreeSet<Names>>;

/// What one file mentions, its tests aside.
#[derive(Default)]
struct File {
    modules: Vec<String>,
    /// The paths of its `use` items, by the name that each brings in.
    uses: Vec<(String, Names)>,
    paths: Vec<Names>,
    prefix: Names,
}

impl Visit<'_> for File {
    fn visit_item_mod(&mut self, module: &syn::ItemMod) {
        let only_for_tests = |attribute: &syn::Attribute| {
            let argument = attribute.parse_args::<syn::Ident>();
            attribute.path().is_ident("cfg") && argument.is_ok_and(|name| name == "test")
        };
        if module.content.is_none() && !module.attrs.iter().any(only_for_tests) {
            self.modules.push(module.ident.to_string());
        }
    }

    fn visit_use_tree(&mut self, tree: &syn::UseTree) {
        let (name, alias) = match tree {
            syn::UseTree::Path(path) => {
                self.prefix.push(path.ident.to_string());
                self.visit_use_tree(&path.tree);
                self.prefix.pop();
                return;
            }
            syn::UseTree::Group(_) => return visit::visit_use_tree(self, tree),
            syn::UseTree::Glob(_) => ("self".to_owned(), "*".to_owned()),
            syn::UseTree::Name(used) => (used.ident.to_string(), used.ident.to_string()),
            syn::UseTree::Rename(used) => (used.ident.to_string(), used.rename.to_string()),
        };
        (self.uses).push((alias, [&self.prefix[..], &[name]].concat()));
    }

    fn visit_path(&mut self, path: &syn::Path) {
        if path.segments.len() > 1 {
            let names = path.segments.iter().map(|name| name.ident.to_string());
            self.paths.push(names.collect());
        }
        visit::visit_path(self, path);
    }

    fn visit_visibility(&mut self, _: &syn::Visibility) {}
}

#[derive(Default)]
struct Crate(BTreeMap<Names, File>);

impl Crate {
    fn read(root: &Path) -> Self {
        let mut this = Self::default();
        this.add(Names::new(), root, root.parent().unwrap());
        this
    }

    fn add(&mut self, module: Names, path: &Path, folder: &Path) {
        let mut file = File::default();
        // A module that `#[path]` borrows from another crate is not found, and counts as empty.
        if let Ok(text) = std::fs::read_to_string(path) {
            file.visit_file(&syn::parse_file(&text).unwrap());
        }
        for name in &file.modules {
            let folder = folder.join(name);
            let alone = folder.with_extension("rs");
            let path = if alone.exists() {
                alone
            } else {
                folder.join("mod.rs")
            };
            self.add(
                [&module[..], std::slice::from_ref(name)].concat(),
                &path,
                &folder,
            );
        }
        self.0.insert(module, file);
    }

    /// The module that defines what `path` names, through any re-exports.
    fn resolve(&self, from: &Names, path: &Names) -> Option<Names> {
        let mut module = from.clone();
        for (at, name) in path.iter().enumerate() {
            let file = &self.0[&module];
            match name.as_str() {
                "crate" => module.clear(),
                "super" => drop(module.pop()),
                "self" => {}
                _ if file.modules.contains(name) => module.push(name.clone()),
                _ if at == 0 => return None,
                _ => {
                    let Some((_, used)) = file.uses.iter().find(|(alias, _)| alias == name) else {
                        break;
                    };
                    return self.resolve(&module, &[used, &path[at + 1..]].concat());
                }
            }
        }
        Some(module)
    }

    fn imports(&self) -> Imports {
        let of_file = |(module, file): (&Names, &File)| {
            let paths = file.uses.iter().map(|(_, path)| path).chain(&file.paths);
            let imported = paths.filter_map(|path| self.resolve(module, path));
            (
                module.clone(),
                imported.filter(|other| other != module).collect(),
            )
        };
        self.0.iter().map(of_file).collect()
    }
}

/// Lifts each import to the two files or folders that lie side by side.
fn between_neighbours(files: &Imports) -> Imports {
    let mut lifted = Imports::new();
    for (from, imported) in files {
        for to in imported {
            if let Some(at) = from.iter().zip(to).position(|(a, b)| a != b) {
                let neighbours = lifted.entry(from[..=at].to_vec()).or_default();
                neighbours.insert(to[..=at].to_vec());
            }
        }
    }
    lifted
}

fn reaches<'a>(imports: &'a Imports, from: &'a Names, goal: &Names) -> bool {
    let (mut seen, mut next) = (BTreeSet::new(), vec![from]);
    while let Some(module) = next.pop() {
        if seen.insert(module) {
            next.extend(imports.get(module).into_iter().flatten());
        }
    }
    seen.contains(goal)
}

/// Each import that is part of a circle.
fn circles(root: &Path) -> BTreeSet<String> {
    let files = Crate::read(root).imports();
    assert!(files.len() > 2, "{root:?} has no modules");
    let mut found = BTreeSet::new();
    for imports in [&between_neighbours(&files), &files] {
        for (from, imported) in imports {
            for to in imported.iter().filter(|to| reaches(imports, to, from)) {
                found.insert(format!("{} -> {}", from.join("::"), to.join("::")));
            }
        }
    }
    found
}

#[test]
fn imports_form_no_circle() {
    let roots = [
        "src/lib.rs",
        "src/bin/ktally/main.rs",
        "benches/speed/main.rs",
        "vmtest/src/main.rs",
    ];
    let found = roots.map(|root| {
        (
            root,
            circles(&Path::new(env!("CARGO_MANIFEST_DIR")).join(root)),
        )
    });
    assert!(
        found.iter().all(|(_, circles)| circles.is_empty()),
        "{found:#?}"
    );
}

#[test]
fn a_circle_between_folders_is_found_through_a_re_export() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir(folder.path().join("a")).unwrap();
    for (name, text) in [
        ("lib.rs", "mod a; mod b; pub use a::one::One;"),
        ("a/mod.rs", "pub mod one; mod two;"),
        ("a/one.rs", "pub struct One;"),
        ("a/two.rs", "fn f() { crate::b::g(); }"),
        ("b.rs", "use crate::{One, a::one}; pub fn g() {}"),
    ] {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    let found = circles(&folder.path().join("lib.rs"));
    assert_eq!(Vec::from_iter(found), ["a -> b", "b -> a"]);
}
