//! What each contender adds to a context switch.

use std::collections::HashMap;
use std::sync::LazyLock;

use rustix::process::Signal;

use super::contest::{Contender, Summary, interleave};
use super::counting::{Counting, Counts};
use super::serving::Serving;
use super::tree::Tree;
use super::{empty, role_command};
use crate::report::{Cells, Column};
use crate::support::{Process, machine, model, process};

/// The fair scheduler takes paths that differ by hundreds of instructions from batch to batch;
/// the real-time one always takes the same. Some cgroup set-ups forbid it.
static SCHEDULER: LazyLock<&str> = LazyLock::new(|| {
    let probe = Process::start(&process::workload("realtime")).finish();
    if probe.status == 0 { "realtime" } else { "" }
});

/// Enough for a cap on the cost of reads to take effect.
const WARM_UP_TRIPS: usize = 10_000;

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
    /// So many processes, each in its own cgroup, yield the CPU to each other.
    Ring(String, usize),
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

    pub fn ring(size: usize) -> Self {
        Self::Ring(format!("w/x/ring{size}"), size)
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
    /// Cgroups, after a warm-up and under the fair scheduler, which lets a tool's own threads run.
    Sustained,
    /// Everything, with the causes of waits.
    Waits,
    /// Everything, with this value of `--by`.
    By(&'static str),
}

pub struct Setting {
    pub events: String,
    pub mode: Mode,
    /// Further cgroups, which are watched and idle.
    pub crowd: usize,
    /// How long a read of the model PMU takes.
    pub read_ns: Option<u32>,
    /// One for each row.
    pub games: Vec<Game>,
}

impl Setting {
    pub fn new(events: &str, games: impl Into<Vec<Game>>) -> Self {
        Self {
            events: events.into(),
            mode: Mode::Cgroups,
            crowd: 0,
            read_ns: None,
            games: games.into(),
        }
    }

    pub fn mode(self, mode: Mode) -> Self {
        Self { mode, ..self }
    }

    pub fn crowd(self, crowd: usize) -> Self {
        Self { crowd, ..self }
    }

    pub fn read_ns(self, read_ns: u32) -> Self {
        let read_ns = Some(read_ns);
        Self { read_ns, ..self }
    }

    pub fn measure(&self, tools: &[Contender], pace: Pace) -> Vec<Cells> {
        let Pace {
            rounds,
            batches,
            trips,
            baseline,
        } = pace;
        let tree = Tree::with(self.crowd);
        let _price = self.read_ns.map(|price| model::set("read_ns", price));
        let (scheduler, warm_up) = match self.mode {
            Mode::Sustained => ("", WARM_UP_TRIPS),
            _ => (*SCHEDULER, 0),
        };
        let start = |game| Players::start(game, scheduler, &tree);
        let mut players: Vec<_> = self.games.iter().map(start).collect();
        let watched: Vec<_> = players.iter().flat_map(|p| p.watched.clone()).collect();
        let options = self.options(&tree, &watched);
        let play = || {
            let figure = |players: &mut Players| {
                if warm_up > 0 {
                    players.play(1, warm_up);
                }
                players.play(batches, trips)
            };
            players.iter_mut().map(figure).collect()
        };
        let all_trips = (warm_up + batches * (trips + 1)) as f64;
        let check = |counts: &Counts| self.check(counts, &watched, all_trips);
        added_by(tools, rounds, baseline, &tree, &options, play, check)
    }

    fn options(&self, tree: &Tree, watched: &[(String, String)]) -> Options {
        let cgroups = format!("-a --for-each-cgroup {}/[^u].*", tree.name);
        let pids: Vec<_> = watched.iter().map(|(_, pid)| pid.as_str()).collect();
        let target = match self.mode {
            Mode::Cgroups | Mode::Sustained | Mode::Waits => cgroups,
            Mode::By(what) => format!("--by {what}"),
            Mode::Disabled => format!("-D -1 {cgroups}"),
            Mode::Tasks => format!("-p {}", pids.join(",")),
        };
        Options {
            events: self.events.clone(),
            target,
        }
    }

    /// Each watched process left its CPU once in each trip.
    fn check(&self, counts: &Counts, watched: &[(String, String)], trips: f64) {
        let mut known = HashMap::new();
        for (cgroup, pid) in watched {
            let row = match self.mode {
                Mode::Tasks => "",
                Mode::By("process") => counts.row_with(&format!("[{pid}]")),
                _ => cgroup,
            };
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

/// What the tools count.
pub struct Options {
    pub events: String,
    /// The options of `stat` that say whom to count. An exporter counts everything.
    pub target: String,
}

/// Runs `work` under nothing, under an empty program and under each tool, and gives what each adds
/// to its figures.
pub fn added_by(
    tools: &[Contender],
    rounds: usize,
    baseline: Baseline,
    tree: &Tree,
    options: &Options,
    mut work: impl FnMut() -> Vec<f64>,
    check: impl Fn(&Counts),
) -> Vec<Cells> {
    let controls = [Column::Nothing, Column::Empty].map(Contender::control);
    let contenders = [&controls[..], tools].concat();
    let Options { events, target } = options;
    let output = tree.file("counts");
    // Or the first contender would pay for what the kernel still has to do for new cgroups.
    work();
    let mut under = |who: &Contender| match who.column {
        Column::Nothing => work(),
        Column::Empty => {
            let _link = empty::attach();
            work()
        }
        Column::Runqlat => under_runqlat(who, &mut work),
        _ if who.is_exporter() => {
            let serving = Serving::start(who, &format!("-e {events}"));
            let figures = work();
            check(&serving.counts());
            figures
        }
        _ => {
            let counting = Counting::start(who, &format!("-e {events} {target}"), &output);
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

fn under_runqlat(who: &Contender, work: impl FnOnce() -> Vec<f64>) -> Vec<f64> {
    let tool = Process::start(&who.command(""));
    let has_attached = process::eventually(|| tool.bpf_ids("link_id").len() >= 3);
    assert!(has_attached, "did not start: {}", tool.stderr());
    let figures = work();
    tool.signal(Signal::INT);
    assert!(tool.finish().stdout.contains("usecs"), "timed no wait");
    figures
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
    fn start(game: &Game, scheduler: &str, tree: &Tree) -> Self {
        let (role, homes) = match game {
            Game::Rally(a, b) => (format!("rally {}", tree.child(b).name), vec![a, b]),
            Game::Nap(a) => ("nap".into(), vec![a]),
            Game::Ring(a, size) => {
                let others = (1..*size).map(|n| tree.child(&format!("{a}-{n}")).name);
                (
                    format!("ring {}", Vec::from_iter(others).join(" ")),
                    vec![a],
                )
            }
        };
        let steps = format!("{} {scheduler} join {}", pin(), tree.child(homes[0]));
        let mut leader = Process::start(&role_command::after(&steps, role_command::command(&role)));
        let pids = [leader.pid().to_string(), leader.line()];
        let everyone = homes.into_iter().zip(pids);
        let watched = everyone.filter(|(home, _)| !home.starts_with('u'));
        let watched = watched.map(|(home, pid)| (tree.at(home).name, pid));
        let watched = watched.collect();
        Self { leader, watched }
    }

    fn play(&mut self, batches: usize, trips: usize) -> f64 {
        self.leader.send(&format!("{batches} {trips}"));
        self.leader.line().parse().unwrap()
    }
}
