//! The programs that count cgroups, and the sizes of their maps.

use super::channel::MESSAGES;
use crate::count::bpf::machine::Recipe;
use crate::count::sheet::Sheet;
use crate::error::{Error, ErrorKind, Result};
use crate::host::cgroup::Hierarchy;
use crate::plan::{self, Plan, Selection};
use crate::sys::bpf::types::owner_kind;

pub(super) const TREE_HOOKS: [&str; 2] = ["ktally_mkdir", "ktally_rmdir"];
pub(super) const TASK_HOOKS: [&str; 2] = ["ktally_move", "ktally_cgroups"];
/// How many cgroups can be born with a row while the service thread waits for a CPU.
const SPARE_ROWS: u32 = 8192;
/// The same, where the names are known and few of the newborn are wanted.
const SPARE_ROWS_FOR_NAMES: u32 = 2048;

pub(super) fn sized_recipe(
    plan: &Plan,
    wanted: &plan::Cgroups,
    hierarchy: &Hierarchy,
    sheet: &mut Sheet,
) -> Result<Recipe> {
    if !(1..=plan::MAX_MAX_CGROUPS).contains(&wanted.max_cgroups) {
        let message = format!("--max-cgroups must be from 1 to {}", plan::MAX_MAX_CGROUPS);
        return Err(Error::new(ErrorKind::InvalidInput, message));
    }
    let (spare, rows) = match sheet.selector.most_choices() {
        // A name that is made again has two rows for a while.
        Some(names) => (
            SPARE_ROWS_FOR_NAMES,
            2 * names + 2 * SPARE_ROWS_FOR_NAMES as usize,
        ),
        None => (SPARE_ROWS, usize::MAX),
    };
    let rows = rows.min(wanted.max_cgroups as usize) as u32;
    let mut present = 0;
    if plan.per_cpu {
        hierarchy.walk(|found| {
            present += u32::from(!sheet.selector.choose(found.path).is_empty());
            Ok(sheet.selector.may_choose_below(found.path))
        })?;
    }
    let idle_apart = matches!(wanted.selection, Selection::Partition);
    let mut recipe = recipe(hierarchy.id(), idle_apart, rows, spare);
    recipe.rows.least = 2 * present + 1024;
    Ok(recipe)
}

/// `spare` must be a power of two.
pub(in crate::count::bpf) fn recipe(
    hierarchy: u32,
    idle_apart: bool,
    rows: u32,
    spare: u32,
) -> Recipe {
    let mut recipe = Recipe::new(owner_kind::OWNER_CGROUP);
    recipe.settings.hierarchy = hierarchy;
    recipe.settings.split_idle = idle_apart.into();
    recipe.settings.spare_rows = spare;
    recipe.vital = [TREE_HOOKS, TASK_HOOKS].concat();
    recipe.programs.extend(&recipe.vital);
    recipe.entries = vec![
        ("cgroup_rows", rows + 1),
        ("spare_rows", spare),
        (MESSAGES, spare * 256),
    ];
    recipe.rows.wanted = rows;
    recipe
}
