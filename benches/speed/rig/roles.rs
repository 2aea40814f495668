//! The helper processes: this program, started as `role NAME ARGUMENT...`.

use std::fs::File;
use std::io::{self, Read, Write};
use std::num::NonZeroU64;
use std::os::unix::fs::FileExt;
use std::process::{Child, Command, ExitCode, Stdio};
use std::time::{Duration, Instant};

use rustix::thread::{sched_yield, set_current_timer_slack};

use super::contest::Summary;
use super::role_command::{SUBCOMMAND, command};
use super::tree;
use crate::support::cgroup::Cgroup;

/// Less than the time for which a switch keeps interrupts off.
const NAP_STEP: Duration = Duration::from_nanos(50);
/// The kernel settles into one of several paths of slightly different lengths; after a pause it
/// chooses anew, so that some batch meets the shortest.
const PAUSE: Duration = Duration::from_millis(1);

/// Plays the role on the command line, or returns `None` if there is none.
pub fn play_if_asked() -> Option<ExitCode> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let arguments: Vec<_> = arguments.iter().map(String::as_str).collect();
    match arguments.strip_prefix(&[SUBCOMMAND])? {
        ["keeper"] => tree::keep(),
        ["rally", partner] => rally(partner),
        ["echo"] => echo(),
        ["ring", others @ ..] => ring(others),
        ["yielder"] => yielder(),
        ["nap"] => nap(),
        ["stopwatch", lead_in, command @ ..] => return Some(stopwatch(lead_in, command)),
        _ => return None,
    }
    Some(ExitCode::SUCCESS)
}

fn start_in(cgroup: &str, role: &str) -> Child {
    let command = command(role);
    let mut partner = Command::new(&command[0]);
    partner.args(&command[1..]);
    let partner = partner.stdin(Stdio::piped()).stdout(Stdio::piped());
    let partner = partner.spawn().unwrap();
    let name = cgroup.to_owned();
    Cgroup { name }.admit(partner.id());
    partner
}

/// Takes turns on the CPU with a partner in each of these cgroups. All stay runnable, so each wait
/// is behind all the others.
fn ring(cgroups: &[&str]) {
    let mut partners = Vec::from_iter(cgroups.iter().map(|cgroup| start_in(cgroup, "yielder")));
    let play = |turns: usize| {
        for partner in &mut partners {
            writeln!(partner.stdin.as_mut().unwrap(), "{}", turns + 2).unwrap();
        }
        sched_yield();
        let start = Instant::now();
        (0..turns).for_each(|_| sched_yield());
        let time = start.elapsed();
        for partner in &mut partners {
            (partner.stdout.as_mut().unwrap().read_exact(&mut [0])).unwrap();
        }
        time * 2 / (cgroups.len() as u32 + 1)
    };
    println!("{}", std::process::id());
    serve_batches(play);
    (partners.iter_mut()).for_each(|partner| drop(partner.wait()));
}

fn yielder() {
    for turns in io::stdin().lines().map_while(Result::ok) {
        (0..turns.parse().unwrap()).for_each(|_: usize| sched_yield());
        println!();
    }
}

/// Passes a byte to a partner in that cgroup and back: two switches, if they share a CPU.
fn rally(cgroup: &str) {
    let mut partner = start_in(cgroup, "echo");
    let pid = partner.id();
    let (to, from) = (partner.stdin.as_mut(), partner.stdout.as_mut());
    let (to, from) = (to.unwrap(), from.unwrap());
    let mut play = |trips| {
        let start = Instant::now();
        for _ in 0..trips {
            to.write_all(&[0]).unwrap();
            from.read_exact(&mut [0]).unwrap();
        }
        start.elapsed()
    };
    play(1);
    println!("{pid}");
    serve_batches(play);
    partner.wait().unwrap();
}

fn echo() {
    let (input, output) = (rustix::stdio::stdin(), rustix::stdio::stdout());
    while rustix::io::read(input, &mut [0]) == Ok(1) && rustix::io::write(output, &[0]).is_ok() {}
}

/// Takes the shortest sleeps that leave the CPU. Their timer expires during the switch to idle, so
/// their time holds that switch, the one back, and no waiting.
fn nap() {
    set_current_timer_slack(Some(NonZeroU64::MIN)).unwrap();
    let books = File::open("/proc/thread-self/schedstat").unwrap();
    // How often this thread has been given a CPU.
    let turns = || -> u64 {
        let mut line = [0; 64];
        let end = books.read_at(&mut line, 0).unwrap();
        let mut fields = str::from_utf8(&line[..end]).unwrap().split_whitespace();
        fields.nth(2).unwrap().parse().unwrap()
    };
    assert!(turns() > 0, "this kernel keeps no schedstat");
    let mut length = NAP_STEP;
    let mut trip = || loop {
        let (before, start) = (turns(), Instant::now());
        std::thread::sleep(length);
        let time = start.elapsed();
        if turns() > before {
            length = length.saturating_sub(NAP_STEP);
            return time;
        }
        length += NAP_STEP;
    };
    trip();
    println!("{}", std::process::id());
    serve_batches(|trips| (0..trips).map(|_| trip()).sum());
}

/// Answers each line `BATCHES TRIPS` with the nanoseconds per switch of the fastest batch. `play`
/// times that many trips of two switches.
fn serve_batches(mut play: impl FnMut(usize) -> Duration) {
    for line in io::stdin().lines().map_while(Result::ok) {
        let (batches, trips) = line.split_once(' ').unwrap();
        let (batches, trips): (usize, usize) = (batches.parse().unwrap(), trips.parse().unwrap());
        let time = Summary::Best.of((0..batches).map(|_| {
            std::thread::sleep(PAUSE);
            play(1);
            play(trips).as_nanos() as f64
        }));
        println!("{}", time / (2 * trips) as f64);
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
