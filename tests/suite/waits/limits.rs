//! Time behind a CPU limit is blamed on nobody.

use std::path::Path;

use super::scene::{LENGTH, NEEDS, Scene, Seen, Watch, ms};
use crate::support::retry::assert_roughly;
use crate::support::{Need, Suite, machine};

pub fn register(suite: &mut Suite) {
    let needs = [&NEEDS[..], &[Need::Guest]].concat();
    suite.test(&needs, a_limit_is_not_the_neighbours_fault);
    suite.test(&needs, a_limit_on_an_idle_cpu_is_no_slow_wakeup);
    suite.test(&needs, a_pods_limit_holds_for_its_containers);
    suite.test(&needs, threads_under_a_limit_wait_for_it_and_for_each_other);
}

/// Also gives the milliseconds for which the kernel says that the cgroup was throttled.
fn watch(stat: &Path) -> (Seen, f64) {
    let throttled = || {
        let text = machine::read(stat);
        let of_v2 = machine::values(&text, "throttled_usec").map(|us| us * 1000);
        ms(of_v2.chain(machine::values(&text, "throttled_time")).sum())
    };
    // The kernel adds a time when it ends, so both readings are taken at such an end.
    let at_next_end = || {
        let before = throttled();
        while throttled() == before {
            std::thread::sleep(LENGTH / 1000);
        }
        throttled()
    };
    let mut watch = Watch::paused();
    let before = at_next_end();
    watch.resume();
    std::thread::sleep(2 * LENGTH);
    let after = at_next_end();
    (watch.finish(), after - before)
}

fn a_limit_is_not_the_neighbours_fault() {
    let mut scene = Scene::new();
    let stat = scene.limit("victim", 20);
    let (victim, hog) = (scene.busy("victim"), scene.busy("hog"));
    let (seen, throttled) = watch(&stat);
    seen.assert_near(&victim, ms(seen.waits(&victim).throttled), throttled);
    // The hog runs throughout the throttled time too.
    let truth = seen.ran(&hog) - ms(seen.waits(&victim).throttled);
    seen.assert_near(&victim, seen.blame(&victim, &hog), truth);
}

fn a_limit_on_an_idle_cpu_is_no_slow_wakeup() {
    let mut scene = Scene::new();
    scene.limit("victim", 20);
    let victim = scene.busy("victim");
    let mut watch = Watch::start(ktally::WaitDetail::Causes);
    // Most of these snapshots are taken while the CPU is idle and its clock stands still.
    let (mut throttled, mut total) = (0.0, 0.0);
    let looks = (0..14).map(|_| {
        std::thread::sleep(LENGTH / 14);
        let seen = watch.look();
        let waits = seen.waits(&victim);
        (throttled, total) = (throttled + ms(waits.throttled), total + ms(waits.total()));
        seen
    });
    let seen = looks.last().unwrap();
    seen.assert_near(&victim, total, seen.elapsed() - seen.ran(&victim));
    seen.assert_near(&victim, throttled, total);
}

fn a_pods_limit_holds_for_its_containers() {
    let mut scene = Scene::new();
    let stat = scene.limit("pod", 20);
    // A limit of its own that it never reaches, as is usual in a pod.
    scene.limit("pod/victim", 20);
    scene.limit("pod/sibling", 20);
    let (victim, sibling) = (scene.busy("pod/victim"), scene.busy("pod/sibling"));
    let hog = scene.busy("hog");
    let (seen, throttled) = watch(&stat);
    let waits = seen.waits(&victim);
    seen.assert_near(&victim, ms(waits.throttled), throttled);
    seen.assert_near(&victim, seen.blame(&victim, &sibling), seen.ran(&sibling));
    let truth = seen.ran(&hog) - ms(waits.throttled);
    seen.assert_near(&victim, seen.blame(&victim, &hog), truth);
}

fn threads_under_a_limit_wait_for_it_and_for_each_other() {
    let mut scene = Scene::new();
    let stat = scene.limit("pool", 10);
    let pool = scene.start(
        "pool",
        "repeat 8 { thread { spin 1000000 } } say started wait",
    );
    scene.tasks[0].expect("started");
    let hog = scene.busy("hog");
    let (seen, throttled) = watch(&stat);
    let waits = seen.waits(&pool);
    let of_each_thread = |ns| ms(ns) / 8.0;
    seen.assert_near(&pool, of_each_thread(waits.throttled), throttled);
    // In a wait that holds several throttled periods, some of that may be unknown.
    let truth = seen.ran(&pool) * 7.0 / 8.0;
    let [least, most] = [waits.own, waits.own + waits.unknown].map(of_each_thread);
    seen.assert_near(&pool, truth.clamp(least, most), truth);
    assert_roughly!(least > truth / 2.0, "{waits:?}");
    let at_most = 8.0 * (seen.ran(&hog) - throttled) + 0.05 * ms(waits.total());
    assert_roughly!(seen.blame(&pool, &hog) <= at_most, "{waits:?}");
}
