//! Counts uncore events under `-C` or the `cpu` term, which may leave out the CPUs that a PMU asks to be opened on.

use super::open::Unit;
use crate::event::{Scope, Source};
use crate::host::cpus::{CpuSet, package_of};

/// Opens each package's events on one of its chosen CPUs. The drivers accept any CPU of the package.
pub(super) fn open_on(of_target: Option<&CpuSet>, units: &mut [Unit]) {
    let members = units.iter_mut().flat_map(|unit| &mut unit.members);
    for member in members {
        if let Source::Perf(perf) = &mut member.event.source
            && let Scope::Uncore(mask) = &mut perf.scope
            && let Some(chosen) = perf.cpus.as_ref().or(of_target)
        {
            *mask = with_stand_ins(mask, chosen, package_of);
        }
    }
}

/// Extends `mask`: for each of its CPUs that was not chosen, adds a chosen CPU of the same die or
/// socket. If `mask` has several CPUs there, the PMU covers something smaller, such as a core, and none
/// is added.
fn with_stand_ins<T: PartialEq>(
    mask: &CpuSet,
    chosen: &CpuSet,
    socket_and_die: impl Fn(u32) -> [Option<T>; 2],
) -> CpuSet {
    let places = Vec::from_iter(mask.iter().map(|cpu| (cpu, socket_and_die(cpu))));
    let (mut cpus, mut counted) = (mask.clone(), chosen.clone());
    for cpu in chosen.iter() {
        let place = socket_and_die(cpu);
        let alone_in = |levels: usize| {
            let mut near = (places.iter()).filter(|(_, other)| other[..levels] == place[..levels]);
            let (first, _) = near.next()?;
            near.next().is_none().then_some(*first)
        };
        // An offline CPU is in no socket.
        if place[0].is_some()
            && let Some(named) = alone_in(2).or_else(|| alone_in(1))
            && !counted.contains(named)
        {
            counted.insert(named);
            cpus.insert(cpu);
        }
    }
    cpus
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_package_with_a_chosen_cpu_is_counted_once() {
        // Two sockets of two dies of four CPUs.
        let place = |cpu| [Some(cpu / 8), Some(cpu / 4)];
        for (mask, chosen, opened) in [
            ("0,8", "1-7", &[1][..]),
            ("0,8", "5,8-15", &[5, 8]),
            ("3,8", "1-3", &[3]),
            ("0,4,8,12", "2-3,6-7", &[2, 6]),
            ("0,2,4,6", "1-2", &[2]),
        ] {
            let chosen: CpuSet = chosen.parse().unwrap();
            let cpus = with_stand_ins(&mask.parse().unwrap(), &chosen, place);
            let found = cpus.iter().filter(|&cpu| chosen.contains(cpu));
            assert_eq!(Vec::from_iter(found), opened, "{mask}");
        }
    }
}
