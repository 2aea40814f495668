//! The CPU limit of a group, whose members may share the limits of their ancestors.

use std::collections::BTreeMap;

use super::history::{Period, Record};
use crate::model::frame::Limit;

/// How many CPUs the members that ran can use together, or else all containers among them. `None`
/// if one of those has no limit.
pub(super) fn effective_limit<'a>(
    members: impl Iterator<Item = &'a Record> + Clone,
) -> Option<f64> {
    let living = members.filter(|record| !record.ended);
    let ran = |record: &Record| !record.usage(Period::Interval).cpu_time.is_zero();
    let any_ran = living.clone().any(ran);
    let chosen = living.filter(|record| match any_ran {
        true => ran(record),
        false => record.identity.cgroup == record.cgroup,
    });
    // Where CPUs are kept apart, a cgroup has several records, and not all have its gauges.
    let chosen = chosen.filter(|r| r.cpu.is_none() || r.gauges(Period::Total).is_some());
    let chains = chosen.map(|record| Some(&record.gauges(Period::Total)?.limits[..]));
    capacity(chains.collect::<Option<_>>()?)
}

/// Each chain has the limits over one cgroup, outermost first.
fn capacity(chains: Vec<&[Limit]>) -> Option<f64> {
    let mut below = BTreeMap::<_, (f64, Vec<_>)>::new();
    for chain in chains {
        let (outer, inner) = chain.split_first()?;
        let (_, chains) = (below.entry(&outer.cgroup)).or_insert((outer.cpus, Vec::new()));
        chains.push(inner);
    }
    let each = below.into_values();
    each.map(|(cpus, inner)| capacity(inner).map_or(cpus, |inner| inner.min(cpus)))
        .reduce(|a, b| a + b)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shared_limit_counts_once() {
        let limit = |cgroup: &str, cpus| Limit::new(cgroup.into(), cpus, 0, 0);
        let [a, b] = ["p/a", "p/b"].map(|name| [limit("p", 1.0), limit(name, 0.75)]);
        let (pause, alone) = ([limit("p", 1.0)], [limit("q", 2.0)]);
        for (chains, expected) in [
            (vec![&a[..], &a], Some(0.75)),
            (vec![&a, &b], Some(1.0)),
            (vec![&a, &pause], Some(1.0)),
            (vec![&a, &alone], Some(2.75)),
            (vec![&a, &[]], None),
            (vec![], None),
        ] {
            assert_eq!(capacity(chains), expected);
        }
    }
}
