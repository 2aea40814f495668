//! What each contender adds to a context switch.

use std::collections::HashMap;
use std::sync::LazyLock;

use super::contest::{Contender, Summary, interleave};
use super::counting::{Counting, Counts};
use super::tree::Tree;
use super::{empty, roles};
use crate::report::{Cells, Column};
use crate::support::{Process, machine, process};

/// The fair scheduler takes paths that differ by hundreds of instructions from batch to batch;
/// the real-time one always takes the same. Some cgroup set-ups forbid it.
static SCHEDULER: LazyLock<&str> = LazyLock::new(|| {
    let probe = Process::start(&process::workload("realtime")).finish();
    if probe.status == 0 { "realtime" } else { "" }
});

/// How much is played. A batch is short enough that most meet no interrupt.
#[derive(Clone, Copy)]
pub struct Pace {
    pub rounds: usize,
    pub batches: usize,
    pub trips: usize,
    pub baseline: Baseline,
}

/// What a tool's figure is compared with.
#[derive(Clone, Copy)]
pub enum Baseline {
    /// Its best round, with the best under no tool.
    Best,
    /// Each round, with the work just before and after; the median difference counts. For work whose
    /// own cost wanders by more than a tool adds.
    Adjacent,
}

/// Who switches. Cgroups are named below the tree's top; those under `u` are not watched.
#[derive(Clone)]
pub enum Game {
    /// Two processes pass a byte to and fro on one CPU.
    Rally(String, String),
    /// One process sleeps briefly, again and again.
    Nap(String),
}

impl Game {
    pub fn across() -> Self {
        Self::Rally("w/x/a".into(), "w/x/b".into())
    }

    pub fn inside() -> Self {
        Self::Rally("w/x/c".into(), "w/x/c".into())
    }

    pub fn unwatched() -> Self {
        Self::Rally("u/x/a".into(), "u/x/b".into())
    }

    pub fn idle() -> Self {
        Self::Nap("w/x/d".into())
    }

    /// Across two cgroups that have only the tree's top in common.
    pub fn at_depth(depth: usize) -> Self {
        let below = "/n".repeat(depth - 2);
        Self::Rally(format!("a{below}"), format!("b{below}"))
    }

    /// From a watched task to one that is not.
    pub fn half_watched() -> Self {
        Self::Rally("w/x/a".into(), "u/x/c".into())
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Cgroups,
    /// Cgroups, with counting never enabled.
    Disabled,
    /// The processes in the watched cgroups, by `-p`.
    Tasks,
}

pub struct Setting {
    pub events: String,
    pub mode: Mode,
    /// Further cgroups, which are watched and idle.
    pub crowd: usize,
    /// One for each row.
    pub games: Vec<Game>,
}

impl Setting {
    pub fn new(events: &str, games: impl Into<Vec<Game>>) -> Self {
        Self {
            events: events.into(),
            mode: Mode::Cgroups,
            crowd: 0,
            games: games.into(),
        }
    }

    pub fn mode(self, mode: Mode) -> Self {
        Self { mode, ..self }
    }

    pub fn crowd(self, crowd: usize) -> Self {
        Self { crowd, ..self }
    }

    pub fn measure(&self, tools: &[Contender], pace: Pace) -> Vec<Cells> {
        let Pace {
            rounds,
            batches,
            trips,
            baseline,
        } = pace;
        let tree = Tree::with(self.crowd);
        let start = |game| Players::start(game, &tree);
        let mut players: Vec<_> = self.games.iter().map(start).collect();
        let watched: Vec<_> = players.iter().flat_map(|p| p.watched.clone()).collect();
        let options = self.options(&tree, &watched);
        let play = || {
            let order = format!("{batches} {trips}");
            players.iter_mut().map(|p| p.play(&order)).collect()
        };
        let check = |counts: &Counts| self.check(counts, &watched, (batches * (trips + 1)) as f64);
        added_by(tools, rounds, baseline, &tree, &options, play, check)
    }

    fn options(&self, tree: &Tree, watched: &[(String, String)]) -> String {
        let cgroups = format!("-a --for-each-cgroup {}/[^u].*", tree.name);
        let pids: Vec<_> = watched.iter().map(|(_, pid)| pid.as_str()).collect();
        let target = match self.mode {
            Mode::Cgroups => cgroups,
            Mode::Disabled => format!("-D -1 {cgroups}"),
            Mode::Tasks => format!("-p {}", pids.join(",")),
        };
        format!("-e {} {target}", self.events)
    }

    /// Each watched process left its CPU once in each trip.
    fn check(&self, counts: &Counts, watched: &[(String, String)], trips: f64) {
        let mut known = HashMap::new();
        for (cgroup, _) in watched {
            let row = if self.mode == Mode::Tasks { "" } else { cgroup };
            *known.entry(row).or_insert(0.0) += trips;
        }
        counts.assert_cgroups(known.len() + self.crowd);
        for (row, known) in known {
            let switches = counts.of(row, "cs");
            if self.mode == Mode::Disabled {
                assert!(switches == 0.0, "counted while disabled");
                continue;
            }
            for event in self.events.split(',') {
                match event {
                    "cs" => assert!(
                        (0.9 * known..1.5 * known + 100.0).contains(&switches),
                        "counted {switches} of {known} switches"
                    ),
                    "migrations" | "faults" => {}
                    _ => counts.assert_counted(row, event),
                }
            }
        }
    }
}

/// Runs `work` under nothing, under an empty program and under each tool's `stat OPTIONS`, and gives
/// what each adds to its figures.
pub fn added_by(
    tools: &[Contender],
    rounds: usize,
    baseline: Baseline,
    tree: &Tree,
    options: &str,
    mut work: impl FnMut() -> Vec<f64>,
    check: impl Fn(&Counts),
) -> Vec<Cells> {
    let controls = [Column::Nothing, Column::Empty].map(Contender::control);
    let contenders = [&controls[..], tools].concat();
    let output = tree.file("counts");
    // Or the first contender would pay for what the kernel still has to do for new cgroups.
    work();
    let mut under = |who: &Contender| match who.column {
        Column::Nothing => work(),
        Column::Empty => {
            let _link = empty::attach();
            work()
        }
        _ => {
            let counting = Counting::start(who, options, &output);
            let figures = work();
            check(&counting.finish(|| machine::read(&output)));
            figures
        }
    };
    if let Baseline::Adjacent = baseline {
        let nothing = &controls[0];
        return interleave(&contenders, rounds, Summary::Median, |who| {
            if who.column == Column::Nothing {
                return under(who);
            }
            let [before, during, after] = [nothing, who, nothing].map(&mut under);
            let added = |row: usize| during[row] - before[row].midpoint(after[row]);
            (0..during.len()).map(added).collect()
        });
    }
    let mut rows = interleave(&contenders, rounds, Summary::Best, under);
    for cells in &mut rows {
        let base = cells[&Column::Nothing].clone();
        let base = base.unwrap_or_else(|reason| panic!("{reason}"));
        let others = cells.iter_mut().filter(|(who, _)| **who != Column::Nothing);
        others.flat_map(|(_, cell)| cell).for_each(|f| *f -= base);
    }
    rows
}

/// The steps that put a process on the CPU where all switches happen.
pub fn pin() -> String {
    format!("pin {}", machine::cpus().last().unwrap())
}

struct Players {
    leader: Process,
    /// The cgroup and the id of each process that is watched.
    watched: Vec<(String, String)>,
}

impl Players {
    fn start(game: &Game, tree: &Tree) -> Self {
        let (role, homes) = match game {
            Game::Rally(a, b) => (format!("rally {}", tree.child(b).name), vec![a, b]),
            Game::Nap(a) => ("nap".into(), vec![a]),
        };
        let steps = format!("{} {} join {}", pin(), *SCHEDULER, tree.child(homes[0]));
        let mut leader = Process::start(&roles::after(&steps, roles::command(&role)));
        let pids = [leader.pid().to_string(), leader.line()];
        let everyone = homes.into_iter().zip(pids);
        let watched = everyone.filter(|(home, _)| !home.starts_with('u'));
        let watched = watched.map(|(home, pid)| (tree.at(home).name, pid));
        let watched = watched.collect();
        Self { leader, watched }
    }

    fn play(&mut self, order: &str) -> f64 {
        self.leader.send(order);
        self.leader.line().parse().unwrap()
    }
}
