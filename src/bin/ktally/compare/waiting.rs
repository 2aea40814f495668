//! For how long a command waited for a CPU, and whether that is what makes its wall time noisy.

use statrs::statistics::Statistics;

use super::quantity::{SYSTEM_TIME, USER_TIME, WALL_TIME};
use super::samples::Runs;
use super::verdict::{Evidence, Reference};

/// The first thread stands for the whole command if it used this much of the CPU time.
const MOST_OF_THE_WORK: f64 = 0.8;
/// A cause explains the noise if at most this much of the variance is left without it.
const UNEXPLAINED: f64 = 0.5;

#[derive(Clone, Copy)]
pub(super) struct Waiting {
    /// In a run, on average.
    pub seconds: f64,
    pub share_of_wall_time: f64,
    /// Other threads or processes did much of the work, and their waits are not known.
    pub is_lower_bound: bool,
}

impl Waiting {
    /// `None` if the kernel does not say.
    pub fn of(runs: &Runs) -> Option<Self> {
        let seconds = runs.waits.iter().mean();
        let cpu_time: f64 = cpu_times(runs).iter().sum();
        (!seconds.is_nan()).then(|| Self {
            seconds,
            share_of_wall_time: seconds / runs.series[WALL_TIME].iter().mean(),
            is_lower_bound: runs.covered < MOST_OF_THE_WORK * cpu_time,
        })
    }
}

/// Where most of the noise in wall time comes from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Noise {
    WaitingForCpu,
    /// Time in which the command did not run, for a reason that is not known.
    OffCpu,
}

impl Noise {
    /// `old` is the baseline of the same rounds, if the limit is judged against one. `clock` is the
    /// series of `task-clock`, if there is one. Unlike user and system time, it includes the time that
    /// a hypervisor takes away.
    pub fn of(old: Option<&Runs>, new: &Runs, clock: Option<usize>) -> Option<Self> {
        let variance = |series: &dyn Fn(&Runs) -> Vec<f64>| {
            let (old, new) = (old.map(series), series(new));
            let old = (old.as_deref()).map_or(Reference::Constant(0.0), Reference::Paired);
            Evidence::new(old, &new).variance(0.0)
        };
        let most = UNEXPLAINED * variance(&|runs| runs.series[WALL_TIME].clone());
        let on_cpu =
            |runs: &Runs| clock.map_or_else(|| cpu_times(runs), |at| runs.series[at].clone());
        match (variance(&without_waits) < most, variance(&on_cpu) < most) {
            (true, _) => Some(Self::WaitingForCpu),
            (_, true) => Some(Self::OffCpu),
            _ => None,
        }
    }
}

fn cpu_times(runs: &Runs) -> Vec<f64> {
    let times = runs.series[USER_TIME].iter().zip(&runs.series[SYSTEM_TIME]);
    times.map(|(user, system)| user + system).collect()
}

fn without_waits(runs: &Runs) -> Vec<f64> {
    let times = runs.series[WALL_TIME].iter().zip(&runs.waits);
    times.map(|(wall, wait)| wall - wait).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn noise_is_put_down_to_what_varied() {
        let (steady, noisy) = ([1.0; 4], [1.0, 3.0, 2.0, 5.0]);
        let runs = |running: [f64; 4], waits: [f64; 4], asleep: [f64; 4]| {
            let wall = (0..4).map(|run| running[run] + waits[run] + asleep[run]);
            Runs {
                series: vec![wall.collect(), running.into(), vec![0.0; 4]],
                waits: waits.into(),
                covered: 0.0,
            }
        };
        for (new, noise) in [
            (runs(steady, noisy, steady), Some(Noise::WaitingForCpu)),
            (runs(steady, steady, noisy), Some(Noise::OffCpu)),
            (runs(noisy, steady, steady), None),
        ] {
            assert_eq!(
                Noise::of(Some(&runs(steady, steady, steady)), &new, None),
                noise
            );
            assert_eq!(Noise::of(None, &new, None), noise);
        }
        // Where `task-clock` varies as the wall time does, it is no steadier.
        let stolen = runs(steady, steady, noisy);
        assert_eq!(Noise::of(None, &stolen, Some(WALL_TIME)), None);
    }
}
