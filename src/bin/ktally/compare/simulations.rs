//! The stated error rates, on made-up runs. Each trial follows the real goal and the real verdicts.

use std::f64::consts::TAU;
use std::time::Duration;

use clap::{Args as _, FromArgMatches};
use fastrand::Rng;

use self::Old::{Amount, Paired, Stored};
use super::args::Args;
use super::confidence::{Level, Look};
use super::goal::{Goal, reorder};
use super::limit::{Kind, Limit};
use super::verdict::{Evidence, Obstacle, Reference, Verdict};

const LIMIT: Limit = Limit {
    kind: Kind::MaxRegression,
    value: 0.05,
};
const TRIALS: usize = 500;
/// 2.5 % of the trials, and a little over two standard errors.
const MOST_WRONG: usize = 20;

/// Each has a mean of 1, and varies by about a tenth from run to run.
#[derive(Clone, Copy, Debug)]
enum Noise {
    Normal,
    Skewed,
    /// Pareto's with an exponent of 2.5, which has no third moment.
    HeavyTailed,
    /// One run in 20 takes half as long again.
    Spikes,
    /// The machine's speed wanders, for both commands alike.
    Drifting,
}

const ALL: [Noise; 5] = [
    Noise::Normal,
    Noise::Skewed,
    Noise::HeavyTailed,
    Noise::Spikes,
    Noise::Drifting,
];

/// What a command is judged against.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Old {
    Paired,
    /// So many earlier runs.
    Stored(usize),
    Amount,
}

struct Machine {
    noise: Noise,
    random: Rng,
    load: f64,
    trials: usize,
}

impl Machine {
    fn new(noise: Noise) -> Self {
        let (random, load) = (Rng::with_seed(20), 0.0);
        Self {
            noise,
            random,
            load,
            trials: TRIALS,
        }
    }

    fn run(&mut self) -> f64 {
        let uniform = 1.0 - self.random.f64();
        let normal = (-2.0 * uniform.ln()).sqrt() * (TAU * self.random.f64()).cos();
        match self.noise {
            Noise::Normal => 1.0 + 0.1 * normal,
            Noise::Skewed => 0.9 - 0.1 * uniform.ln(),
            Noise::HeavyTailed => 0.9 + 0.06 * uniform.powf(-0.4),
            Noise::Spikes => {
                0.975 + 0.02 * normal + if self.random.u8(..20) == 0 { 0.5 } else { 0.0 }
            }
            Noise::Drifting => {
                self.load = 0.95 * self.load + 0.2 * (self.random.f64() - 0.5);
                (1.0 + self.load) * (1.0 + 0.05 * normal)
            }
        }
    }

    /// Judges a command that takes `rise` more than `seconds`. Gives the verdict and the number of
    /// rounds.
    fn trial(&mut self, goal: &Goal, seconds: f64, rise: f64, against: Old) -> (Verdict, usize) {
        let mut times = [Vec::new(), Vec::new()];
        if let Stored(runs) = against {
            times[0].extend((0..runs).map(|_| seconds * self.run()));
        }
        let mut order = if against == Paired {
            vec![0, 1]
        } else {
            vec![1]
        };
        let judge = |[old, new]: &[Vec<f64>; 2], look| {
            let (old, kind, value) = match against {
                Paired => (Reference::Paired(old), LIMIT.kind, LIMIT.value),
                Stored(_) => (Reference::Stored(old), LIMIT.kind, LIMIT.value),
                Amount => (
                    Reference::Constant(f64::NAN),
                    Kind::MaxValue,
                    seconds * (1.0 + LIMIT.value),
                ),
            };
            let verdict = Evidence::new(old, new).judge(Limit { kind, value }, Level::new(look, 1));
            (verdict, new.len())
        };
        let mut spent = 0.0;
        loop {
            let done = times[1].len();
            if goal.progress(done, Duration::from_secs_f64(spent)) >= 1.0 {
                return judge(&times, goal.last_look(true));
            }
            if goal.looks_after(done)
                && let decided @ (Verdict::Met | Verdict::Broken, _) = judge(&times, Look::Interim)
            {
                return decided;
            }
            reorder(&mut order, done, &mut self.random);
            for &command in &order {
                let time = seconds * (1.0 + rise * command as f64) * self.run();
                times[command].push(time);
                spent += time;
            }
        }
    }

    /// How often the limit was met, how often it was broken, and the mean number of rounds.
    fn tally(&mut self, goal: &Goal, seconds: f64, rise: f64, against: Old) -> [usize; 3] {
        let trials: Vec<_> = (0..self.trials)
            .map(|_| self.trial(goal, seconds, rise, against))
            .collect();
        let count = |verdict| trials.iter().filter(|trial| trial.0 == verdict).count();
        let rounds = trials.iter().map(|trial| trial.1).sum::<usize>() / self.trials;
        let tally = [count(Verdict::Met), count(Verdict::Broken), rounds];
        // With --nocapture, this gives the figures for the docs.
        println!("{:?}, rise {rise}, {against:?}: {tally:?}", self.noise);
        tally
    }
}

fn goal(options: &str) -> Goal {
    let line = format!("compare --max-regression wall=5% {options} old new");
    let matches =
        Args::augment_args(clap::Command::new("compare")).get_matches_from(line.split_whitespace());
    Goal::new(&Args::from_arg_matches(&matches).unwrap(), 2).unwrap()
}

/// The worst case: either verdict is then as good as wrong.
#[test]
fn a_change_right_on_the_limit_is_rarely_decided() {
    for noise in ALL {
        let [met, broken, _] = Machine::new(noise).tally(&goal(""), 0.5, LIMIT.value, Paired);
        assert!(met.max(broken) <= MOST_WRONG, "{noise:?}: {met}, {broken}");
    }
}

#[test]
fn the_default_budget_tells_the_same_build_from_a_slower_one() {
    for noise in ALL {
        let mut machine = Machine {
            trials: 100,
            ..Machine::new(noise)
        };
        let [met, broken, _] = machine.tally(&goal(""), 0.1, 0.0, Paired);
        assert!(met >= 95 && broken == 0, "{noise:?}: {met}, {broken}");
        let [met, broken, _] = machine.tally(&goal(""), 0.1, 0.1, Paired);
        assert!(broken >= 95 && met == 0, "{noise:?}: {met}, {broken}");
    }
}

#[test]
fn a_clear_case_ends_early() {
    for noise in ALL {
        let [_, broken, rounds] = Machine::new(noise).tally(&goal(""), 0.05, 0.486, Paired);
        assert!(
            broken == TRIALS && rounds <= 12,
            "{noise:?}: {broken}, {rounds}"
        );
    }
}

#[test]
fn two_runs_almost_never_pass_a_far_slower_program() {
    for noise in ALL {
        let [met, ..] = Machine::new(noise).tally(&goal("-r 2"), 0.05, 0.486, Paired);
        assert!(met <= 2, "{noise:?}: {met}");
    }
}

/// Here no baseline's noise balances the command's, and runs that have missed the slow cases look
/// both fast and steady. Drift is left out: it cannot be told from a change, as the report says.
#[test]
fn limits_without_pairs_keep_the_error_rate() {
    for (options, against) in [
        ("-t 30s", Stored(30)),
        ("-r 20", Stored(300)),
        ("-t 30s", Amount),
        ("-r 10", Amount),
        ("-r 70", Amount),
        ("-r 400", Amount),
    ] {
        println!("{options}");
        for noise in ALL[..4].iter().copied() {
            let mut machine = Machine::new(noise);
            let [met, broken, _] = machine.tally(&goal(options), 0.5, LIMIT.value, against);
            assert!(
                met.max(broken) <= MOST_WRONG,
                "{options}, {against:?}, {noise:?}: {met}, {broken}"
            );
        }
    }
}

#[test]
fn the_default_budget_passes_a_command_within_its_amount() {
    for noise in ALL[..4].iter().copied() {
        let mut machine = Machine {
            trials: 100,
            ..Machine::new(noise)
        };
        let [met, ..] = machine.tally(&goal("-t 30s"), 0.05, 0.0, Amount);
        assert!(met >= 90, "{noise:?}: {met}");
    }
}

#[test]
fn the_advised_number_of_runs_usually_settles_it() {
    let (mut machine, few) = (Machine::new(Noise::Normal), goal("-r 20"));
    let (mut advised, mut settled) = (0, 0);
    for _ in 0..200 {
        if let (Verdict::Undecided(Obstacle::TooFewRuns(runs)), _) =
            machine.trial(&few, 1.0, 0.0, Paired)
        {
            let (verdict, _) =
                machine.trial(&goal(&format!("-r {}", runs.min(500))), 1.0, 0.0, Paired);
            advised += 1;
            settled += usize::from(verdict == Verdict::Met);
        }
    }
    assert!(
        advised > 100 && settled * 4 >= advised * 3,
        "{settled} of {advised}"
    );
}

/// With a time budget, the number of runs depends on the measured times. The t-test assumes that it
/// does not.
#[test]
fn stopping_on_a_time_budget_adds_no_false_marks() {
    let (mut machine, goal) = (Machine::new(Noise::Skewed), goal("-t 6s"));
    for seconds in [0.1, 0.25] {
        let mut is_marked = || {
            let (mut times, mut spent) = ([Vec::new(), Vec::new()], 0.0);
            while goal.progress(times[0].len(), Duration::from_secs_f64(spent)) < 1.0 {
                for series in &mut times {
                    series.push(seconds * machine.run().powi(3));
                    spent += series[series.len() - 1];
                }
            }
            Evidence::new(Reference::Paired(&times[0]), &times[1])
                .difference(Level::new(Look::Only, 1))
                .compare_with(0.0)
                .is_ne()
        };
        let marked = (0..2000).filter(|_| is_marked()).count();
        // 5 %, and three standard errors.
        assert!(
            (40..=130).contains(&marked),
            "{marked} of 2000 at {seconds} s"
        );
    }
}
