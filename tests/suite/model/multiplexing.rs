//! Estimates add up to the truth, also over jobs that are too short to get a counter.

use crate::compare::{compare_workloads, measurement};
use crate::containers::top::next_table;
use crate::exact::assert_near;
use crate::serve::Exporter;
use crate::support::cgroup::Cgroup;
use crate::support::csv::Row;
use crate::support::model::{self, Pace, Truth};
use crate::support::process::{ktally, workload};
use crate::support::retry::assert_roughly;
use crate::support::{Backend, Need, Process, Scratch, Stat, Suite};

/// More than any profile has counters for.
const EVENTS: &str = "cycles,instructions,branches,branch-misses,cache-references,cache-misses,\
                      r101,r102,r103,r104,r105,r106";
/// Unlike anything else on the machine, so that no average of it gives the right answer.
const JOB: Pace = Pace { rate: 3, ipc: 4 };
const HOG: Pace = Pace { rate: 1, ipc: 1 };
pub const TOLERANCE: f64 = 0.03;

pub fn register(suite: &mut Suite) {
    suite.test(
        &[Need::UniformModel, Need::Alone],
        an_extrapolated_count_meets_no_limit,
    );
    let needs = &[Need::Model, Need::Cgroups, Need::Bpf, Need::Alone];
    suite.test(needs, short_jobs_add_up_in_stat);
    suite.test(needs, short_jobs_add_up_in_top);
    suite.test(needs, short_jobs_add_up_in_serve);
    let uniform = &[Need::UniformModel, Need::Cgroups, Need::Alone];
    suite.on_both(uniform, intervals_without_a_counter_add_up);
    suite.on_both(uniform, a_group_that_never_fits_has_no_whole_count);
}

fn an_extrapolated_count_meets_no_limit() {
    let options = format!("-r 3 -w 0 -e {EVENTS} --max-value instructions=1000G");
    let output = compare_workloads(&options, ["instructions 100000000"; 2]);
    assert_eq!(output.status, 3, "{output:?}");
    assert_eq!(measurement(&output, 1, "instructions")["incomplete"], true);
}

/// Runs 200 jobs of 0.7 ms, each in a cgroup of its own, beside a task that is busy throughout.
fn run_jobs(top: &Cgroup) -> Truth {
    let mut hog = Process::worker(&format!("pin 0 join {} name {HOG}", top.child("hog")));
    let mut worker = Process::worker(&format!("pin 0 join {}", top.child("home")));
    let (truth, home) = (JOB.watch(), top.at("home"));
    hog.send("spin 100000");
    for number in 0..200 {
        let job = top.child(&format!("job{number}"));
        worker.run(&format!(
            "join {job} name {JOB} instructions 700000 name usual join {home}"
        ));
    }
    truth
}

/// The jobs' cgroups also hold the moments before and after their change of pace.
fn assert_adds_up(sum: impl Fn(&str) -> f64, cpu_ms: f64, truth: &Truth, shown: &str) {
    let others = cpu_ms * 1e6 - truth.ns();
    assert_roughly!(others < truth.ns() / 4.0, "{others} ns: {shown}");
    let total = |event| truth.count(event) + others * Pace::USUAL.per_ns(event);
    let ratios = ["cycles", "instructions"].map(|event| sum(event) / total(event));
    let ipc = ratios[1] / ratios[0];
    let is_near = |ratio: &f64| (ratio - 1.0).abs() <= TOLERANCE;
    assert_roughly!(
        ratios.iter().chain([&ipc]).all(is_near),
        "{ratios:?} of the truth: {shown}"
    );
}

fn short_jobs_add_up_in_stat() {
    let top = Scratch::new();
    let stat = Stat::new(&format!("--by cgroup --hybrid-merge -e cpu-clock,{EVENTS}")).start();
    let truth = run_jobs(&top);
    let report = stat.stop();
    let of_jobs = |event: &str| {
        let is_wanted = |row: &&Row| row.event == event && row.cgroup.contains("/job");
        Vec::from_iter(report.rows.iter().filter(is_wanted))
    };
    let sum = |event: &str| of_jobs(event).iter().map(|row| row.number()).sum();
    assert_adds_up(sum, sum("cpu-clock"), &truth, &report.to_string());
    let is_guessed = |row: &&Row| row.running_percent == 0.0 && row.number() > 0.0;
    assert!(of_jobs("r106").iter().any(is_guessed), "{report}");
}

fn short_jobs_add_up_in_top() {
    let top = Scratch::new();
    let metrics =
        "--metric c=cycles/1000 --metric i=instructions/1000 --metric t=cpu\\\\-clock/1000";
    // An interval cannot estimate its jobs until one like them has had a counter.
    let options = format!("top -b -I 200 --cumulative --by cgroup -e {EVENTS} {metrics}");
    // The emulated CPUs share one clock, so work on another would lengthen whichever job ran.
    let mut process = Process::start(&[workload("pin 0 command"), ktally(&options)].concat());
    next_table(&mut process);
    let reader = std::thread::spawn(move || {
        let mut tables = std::iter::repeat_with(|| next_table(&mut process));
        tables.find(|table| table.iter().any(|line| line.ends_with("/the-end")))
    });
    let truth = run_jobs(&top);
    let _last = Process::worker(&format!("join {}", top.child("the-end")));
    let table = reader.join().unwrap().unwrap();
    assert!(table[0].contains("estimated"), "{table:#?}");
    let column = |title: &str| -> f64 {
        let at = table[1].split_whitespace().position(|own| own == title);
        let jobs = table.iter().filter(|line| line.contains("/job"));
        let cells = jobs.map(|line| line.split_whitespace().nth(at.unwrap()).unwrap());
        cells
            .map(|cell| cell.trim_start_matches('~').parse::<f64>().unwrap())
            .sum()
    };
    let sum = |event: &str| 1000.0 * column(&event[..1]);
    assert_adds_up(sum, column("t") / 1000.0, &truth, &table[..9].join("\n"));
}

fn short_jobs_add_up_in_serve() {
    let top = Scratch::new();
    let exporter = Exporter::launch("", &format!("--by cgroup -e cpu-clock,{EVENTS}"));
    let truth = run_jobs(&top);
    // A series is first shown at zero.
    exporter.scrape();
    let scrape = exporter.scrape();
    let sum = |event: &str| scrape.sum(event, "/job");
    assert_adds_up(sum, sum("cpu-clock") / 1e6, &truth, "");
}

fn intervals_without_a_counter_add_up(backend: Backend) {
    let top = Scratch::new();
    let mut worker = Process::worker(&format!("pin 1 join {} name {JOB}", *top));
    // Descriptors are read more slowly, so it takes more events for an interval to miss one.
    let more = match backend {
        Backend::Bpf => "",
        Backend::Descriptors => ",r107,r108,r109,r10a",
    };
    // The kernel rotates a cgroup's events every 4 ms, unless another task runs just then. With an
    // interval that divides that time, it could be ktally every time.
    let stat = Stat::new(&format!("{} -I 3 -e {EVENTS}{more}", backend.flag()));
    let stat = stat.cgroups(&[&top]).after("pin 1").start();
    let truth = JOB.watch();
    // Nothing can be estimated before an event's first turn, which may take 25 ms to come.
    worker.run("spin 1200");
    let report = stat.stop();
    let is_missed = |row: &Row| row.event == "branches" && row.running_percent == 0.0;
    assert!(report.rows.iter().any(is_missed), "{report}");
    for event in ["cycles", "branches"] {
        let count = report.sum(event, &top.name);
        assert_near(count, truth.count(event), TOLERANCE, &report);
    }
}

/// The kernel accepts such a group, because it checks groups against an empty PMU, and starts its
/// first members each time that it tries to place it. toplev and PerfSpect look for `<not counted>`.
fn a_group_that_never_fits_has_no_whole_count(backend: Backend) {
    let (_three, top) = (model::set("general", 3), Scratch::new());
    let stat = Stat::new(&format!("{} -e r1:D,{{r2,r3,r4}}", backend.flag()));
    let steps = format!("pin 0 join {} repeat 5 {{ spin 5 sleep 1 }}", *top);
    let report = stat.cgroups(&[&top]).run(&steps);
    assert_eq!(report.rows.len(), 4, "{report}");
    for row in &report.rows[1..] {
        let is_marked = backend == Backend::Bpf && row.running_percent == 0.0;
        assert!(row.value == "<not counted>" || is_marked, "{report}");
    }
}
