//! A task that always wants its CPU waits for exactly as long as the others on that CPU run.

use std::time::Duration;

use ktally::WaitDetail;
use rustix::process::{Pid, setpriority_process};
use rustix::thread::{CpuSet, sched_setaffinity};

use super::scene::{LENGTH, NEEDS, Scene, Seen, Watch, ms};
use crate::support::cgroup::Cgroup;
use crate::support::machine::scaled;
use crate::support::retry::assert_roughly;
use crate::support::{Need, Process, Suite};

pub fn register(suite: &mut Suite) {
    suite.test(
        &NEEDS,
        unequal_neighbours_get_their_shares_and_a_bystander_none,
    );
    suite.test(&NEEDS, a_frequent_waker_does_not_take_the_blame_of_a_hog);
    suite.test(
        &NEEDS,
        neighbours_that_switch_too_often_to_remember_are_sampled,
    );
    suite.test(&NEEDS, threads_that_only_wait_for_each_other_blame_nobody);
    suite.test(&NEEDS, a_sleeper_waits_for_as_long_as_it_oversleeps);
    suite.test(&NEEDS, rows_that_are_used_again_take_no_old_blame);
    // These need a real-time task.
    let guest = [&NEEDS[..], &[Need::Guest]].concat();
    suite.test(
        &guest,
        a_starved_task_shows_before_it_runs_and_after_it_moves,
    );
    suite.test(&guest, a_wait_on_a_cpu_that_is_not_counted_stays_there);
}

#[track_caller]
fn assert_blamed_for_their_time(seen: &Seen, victim: &Cgroup, culprits: &[&Cgroup]) {
    let waits = seen.waits(victim);
    seen.assert_near(victim, ms(waits.total()), seen.elapsed() - seen.ran(victim));
    for culprit in culprits {
        seen.assert_near(victim, seen.blame(victim, culprit), seen.ran(culprit));
    }
    assert_roughly!(ms(waits.unknown) < 0.01 * seen.elapsed(), "{waits:?}");
    assert_eq!((waits.own, waits.throttled), (0, 0), "{waits:?}");
}

fn unequal_neighbours_get_their_shares_and_a_bystander_none() {
    let (mut scene, [cpu, other]) = (Scene::new(), Scene::cpus());
    let bystander = scene.start("bystander", &format!("pin {other} say moved spin 1000000"));
    scene.tasks[0].expect("moved");
    let (victim, b, a) = (scene.busy("victim"), scene.busy("b"), scene.busy("a"));
    setpriority_process(Pid::from_raw(scene.tasks[3].pid() as i32), 5).unwrap();
    let seen = Watch::for_a_while();
    assert_roughly!(
        seen.ran(&b) > 2.0 * seen.ran(&a),
        "the shares are too alike"
    );
    assert_blamed_for_their_time(&seen, &victim, &[&a, &b]);
    assert_eq!(seen.blame(&victim, &bystander), 0.0);
    let waits = seen.waits(&victim);
    assert_eq!(waits.cpus, [(cpu as u32, waits.total())]);
}

fn a_frequent_waker_does_not_take_the_blame_of_a_hog() {
    let mut scene = Scene::new();
    let (victim, hog) = (scene.busy("victim"), scene.busy("hog"));
    let waker = scene.start("waker", "repeat 1000000 { instructions 20000 sleep 1 }");
    assert_blamed_for_their_time(&Watch::for_a_while(), &victim, &[&hog, &waker]);
}

fn neighbours_that_switch_too_often_to_remember_are_sampled() {
    let (mut scene, directory) = (Scene::new(), tempfile::tempdir().unwrap());
    let fifos = directory.path().display();
    Process::worker(&format!("mkfifo {fifos}/a mkfifo {fifos}/b"));
    let victim = scene.busy("victim");
    setpriority_process(Pid::from_raw(scene.tasks[0].pid() as i32), 10).unwrap();
    let turns = |steps: String| format!("repeat 100000000 {{ {steps} }}");
    let a = scene.start("a", &turns(format!("signal {fifos}/b await {fifos}/a")));
    let b = format!("await {fifos}/b instructions 40000 signal {fifos}/a");
    let b = scene.start("b", &turns(b));
    let seen = Watch::for_a_while();
    let waits = seen.waits(&victim);
    // A sample a millisecond has a standard error of 1.6 % of the whole.
    for culprit in [&a, &b] {
        let error = seen.blame(&victim, culprit) - seen.ran(culprit);
        assert_roughly!(error.abs() < 0.07 * ms(waits.total()), "{error}: {waits:?}");
    }
    assert_roughly!(waits.sampled > waits.total() / 4, "{waits:?}");
}

fn threads_that_only_wait_for_each_other_blame_nobody() {
    let mut scene = Scene::new();
    let steps = "repeat 4 { thread { spin 1000000 } } say started wait";
    let pool = scene.start("pool", steps);
    scene.tasks[0].expect("started");
    let seen = Watch::for_a_while();
    let waits = seen.waits(&pool);
    seen.assert_near(&pool, ms(waits.own), 3.0 * seen.ran(&pool));
    seen.assert_near(
        &pool,
        ms(waits.total()),
        4.0 * seen.elapsed() - seen.ran(&pool),
    );
}

/// Its wake-ups are 5 ms after each time that it ran, so what is left of the time is waiting.
fn a_sleeper_waits_for_as_long_as_it_oversleeps() {
    let mut scene = Scene::new();
    let (hogs, sleeper) = (
        [scene.busy("a"), scene.busy("b")],
        scene.start("sleeper", ""),
    );
    let task = scene.tasks.last_mut().unwrap();
    task.expect("ok");
    setpriority_process(Pid::from_raw(task.pid() as i32), 19).unwrap();
    let seen = Watch::during(|| task.run("repeat 8 { spin 1 sleep 5 }"));
    let waits = seen.waits(&sleeper);
    let overslept = seen.elapsed() - seen.ran(&sleeper) - 40.0;
    // The test itself takes a moment to start and to stop.
    let total = ms(waits.total());
    assert_roughly!(
        (0.9 * overslept - 30.0..overslept).contains(&total),
        "{total} of {overslept}"
    );
    let blamed: f64 = hogs.iter().map(|hog| seen.blame(&sleeper, hog)).sum();
    assert_roughly!(
        blamed > total / 2.0 && waits.lengths.count() >= 9,
        "{waits:?}"
    );
}

fn a_starved_task_shows_before_it_runs_and_after_it_moves() {
    let (mut scene, [_, other]) = (Scene::new(), Scene::cpus());
    let neighbour = scene.start("neighbour", &format!("pin {other} say moved spin 1000000"));
    scene.tasks[0].expect("moved");
    let victim = scene.busy("victim");
    let hog = scene.start("hog", "realtime say started spin 1000000");
    scene.tasks[2].expect("started");
    // The victim has been waiting since before the session, and the hog since it ran last.
    let mut watch = Watch::start(WaitDetail::Causes);
    std::thread::sleep(LENGTH / 4);
    let first = watch.look();
    first.assert_near(&victim, first.blame(&victim, &hog), first.ran(&hog));
    // The kernel may take 50 ms of it for other tasks.
    assert_roughly!(
        first.ran(&hog) > 0.5 * first.elapsed(),
        "the hog hardly ran"
    );

    std::thread::sleep(LENGTH / 2);
    let mut cpus = CpuSet::new();
    cpus.set(other);
    let moved = std::time::Instant::now();
    sched_setaffinity(Pid::from_raw(scene.tasks[1].pid() as i32), &cpus).unwrap();
    std::thread::sleep(Duration::from_millis(20));
    let second = watch.look();
    let since = moved.elapsed().as_secs_f64() * 1e3;
    let behind_hog = second.blame(&victim, &hog);
    assert_roughly!(
        behind_hog > 0.4 * LENGTH.as_secs_f64() * 1e3,
        "{behind_hog}"
    );
    assert!(second.blame(&victim, &neighbour) <= since);
    scene.tasks.truncate(2);
}

fn a_wait_on_a_cpu_that_is_not_counted_stays_there() {
    let (mut scene, [_, other]) = (Scene::new(), Scene::cpus());
    let victim = scene.busy("victim");
    scene.start("hog", "realtime say started spin 1000000");
    scene.tasks[1].expect("started");
    let builder = ktally::Session::builder().events("cpu-clock");
    let builder = builder.every_cgroup().waits(WaitDetail::Causes);
    let mut session = builder.cpus([other as u32]).open().unwrap();
    session.enable().unwrap();
    std::thread::sleep(LENGTH / 4);
    let mut cpus = CpuSet::new();
    cpus.set(other);
    let moved = std::time::Instant::now();
    sched_setaffinity(Pid::from_raw(scene.tasks[0].pid() as i32), &cpus).unwrap();
    std::thread::sleep(Duration::from_millis(20));
    let waits = Seen(session.snapshot().unwrap()).waits(&victim);
    assert!(
        Duration::from_nanos(waits.total()) <= moved.elapsed(),
        "{waits:?}"
    );
}

/// Jobs on the victim's CPU take turns with jobs on another, which inherit their rows.
fn rows_that_are_used_again_take_no_old_blame() {
    let (mut scene, cpus) = (Scene::new(), Scene::cpus());
    let (victim, home) = (scene.busy("victim"), scene.top.child("home"));
    let mut workers = cpus.map(|cpu| Process::worker(&format!("pin {cpu} join {home}")));
    let builder = ktally::Session::builder()
        .events("cpu-clock")
        .every_cgroup();
    let builder = builder.waits(WaitDetail::Causes);
    let mut session = builder.open().unwrap();
    session.enable().unwrap();
    let (mut blamed, mut last) = (std::collections::BTreeMap::new(), None);
    let rounds = scaled(300).max(40);
    for round in 0..rounds {
        for (worker, kind) in workers.iter_mut().zip(["near", "far"]) {
            let job = scene.top.at(&format!("{kind}{round}"));
            worker.run(&format!(
                "mkdir {job} join {job} spin 1 join {home} rmdir {job}"
            ));
        }
        if round % 7 == 0 || round + 1 == rounds {
            let seen = Seen(session.snapshot().unwrap());
            for (id, ns) in seen.waits(&victim).neighbours {
                *blamed.entry(id).or_insert(0) += ns;
            }
            last = Some(seen);
        }
    }
    let seen = last.unwrap();
    let blame = |kind: &str, round| {
        let job = scene.top.at(&format!("{kind}{round}"));
        (
            ms(blamed.get(&seen.id(&job)).copied().unwrap_or(0)),
            seen.ran(&job),
        )
    };
    let near = (0..rounds - 1).map(|round| blame("near", round));
    let (blame_sum, time_sum) = near.fold((0.0, 0.0), |sums, job| (sums.0 + job.0, sums.1 + job.1));
    seen.assert_near(&victim, blame_sum, time_sum);
    assert!((0..rounds).all(|round| blame("far", round).0 == 0.0));
}
