//! The helper processes: this program, started as `role NAME ARGUMENT...`.

use std::io::{self, Read, Write};
use std::process::{Command, ExitCode, Stdio};
use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};

use super::contest::Summary;
use super::tree;
use crate::support::cgroup::Cgroup;
use crate::support::process::{self, words};

const SUBCOMMAND: &str = "role";
/// Long enough for the CPU to go idle, and too short for it to sleep deeply.
const NAP: Duration = Duration::from_micros(30);
/// The kernel settles into one of several paths of slightly different lengths; after a pause it
/// chooses anew, so that some batch meets the shortest.
const PAUSE: Duration = Duration::from_millis(1);

pub fn command(role: &str) -> Vec<String> {
    let program = std::env::current_exe().unwrap().display().to_string();
    [vec![program, SUBCOMMAND.into()], words(role)].concat()
}

/// A command that starts once a workload has taken these steps.
pub fn after(steps: &str, command: Vec<String>) -> Vec<String> {
    [process::workload(&format!("{steps} command")), command].concat()
}

/// Plays the role on the command line, or returns `None` if there is none.
pub fn play_if_asked() -> Option<ExitCode> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let arguments: Vec<_> = arguments.iter().map(String::as_str).collect();
    match arguments.strip_prefix(&[SUBCOMMAND])? {
        ["keeper"] => tree::keep(),
        ["rally", partner] => rally(partner),
        ["echo"] => echo(),
        ["nap"] => nap(),
        ["stopwatch", lead_in, command @ ..] => return Some(stopwatch(lead_in, command)),
        _ => return None,
    }
    Some(ExitCode::SUCCESS)
}

/// Passes a byte to a partner in that cgroup and back: two switches, if they share a CPU.
fn rally(cgroup: &str) {
    let command = command("echo");
    let mut partner = Command::new(&command[0]);
    partner.args(&command[1..]);
    let partner = partner.stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut partner = partner.spawn().unwrap();
    let name = cgroup.to_owned();
    let pid = partner.id();
    Cgroup { name }.admit(pid);
    let (to, from) = (partner.stdin.as_mut(), partner.stdout.as_mut());
    let (to, from) = (to.unwrap(), from.unwrap());
    let mut trip = || {
        to.write_all(&[0]).unwrap();
        from.read_exact(&mut [0]).unwrap();
    };
    trip();
    println!("{pid}");
    serve_batches(ClockId::Monotonic, 2, Summary::Best, trip);
    partner.wait().unwrap();
}

fn echo() {
    let (input, output) = (rustix::stdio::stdin(), rustix::stdio::stdout());
    while rustix::io::read(input, &mut [0]) == Ok(1) && rustix::io::write(output, &[0]).is_ok() {}
}

/// A task's CPU time holds the switch that woke it; the one that follows is charged to idle.
/// Ticks shift time between the two, so the fastest batch is no more true than the others.
fn nap() {
    println!("{}", std::process::id());
    serve_batches(ClockId::ThreadCPUTime, 1, Summary::Median, || {
        std::thread::sleep(NAP)
    });
}

/// Answers each line `BATCHES TRIPS` with the nanoseconds per switch.
fn serve_batches(
    clock: ClockId,
    switches_per_trip: usize,
    summary: Summary,
    mut trip: impl FnMut(),
) {
    let now = || Duration::try_from(clock_gettime(clock)).unwrap();
    for line in io::stdin().lines().map_while(Result::ok) {
        let (batches, trips) = line.split_once(' ').unwrap();
        let (batches, trips): (usize, usize) = (batches.parse().unwrap(), trips.parse().unwrap());
        let time = summary.of((0..batches).map(|_| {
            std::thread::sleep(PAUSE);
            trip();
            let start = now();
            (0..trips).for_each(|_| trip());
            (now() - start).as_nanos() as f64
        }));
        println!("{}", time / (trips * switches_per_trip) as f64);
    }
}

/// Runs a command and ends standard output with its nanoseconds. The lead-in is a rest in
/// milliseconds, or `again` for an untimed run just before.
fn stopwatch(lead_in: &str, command: &[&str]) -> ExitCode {
    let run = |output: fn() -> Stdio| {
        let mut child = Command::new(command[0]);
        child.args(&command[1..]).stdout(output()).stderr(output());
        let status = child.status();
        status.unwrap_or_else(|error| panic!("{}: {error}", command[0]))
    };
    match lead_in.parse() {
        Ok(rest) => std::thread::sleep(Duration::from_millis(rest)),
        Err(_) => drop(run(Stdio::null)),
    }
    let start = Instant::now();
    let status = run(Stdio::inherit);
    println!("\n{}", start.elapsed().as_nanos());
    match status.success() {
        true => ExitCode::SUCCESS,
        false => ExitCode::FAILURE,
    }
}
