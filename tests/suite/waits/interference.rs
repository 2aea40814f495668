//! What takes a CPU's time from a row while it runs.

use std::net::UdpSocket;
use std::time::Instant;

use ktally::{SOFTIRQ_KINDS, WaitDetail};

use super::scene::{LENGTH, NEEDS, Scene, Watch, ms};
use crate::support::retry::assert_roughly;
use crate::support::{Need, Suite, machine};

pub fn register(suite: &mut Suite) {
    let guest = [&NEEDS[..], &[Need::Guest]].concat();
    suite.test(&guest, a_flood_shows_in_the_row_that_it_interrupts);
    let siblings = [&NEEDS[..], &[Need::Hyperthreads]].concat();
    suite.test(&siblings, the_sibling_hyperthread_is_named);
}

/// The loopback device is told to handle all packets on the victim's CPU.
fn a_flood_shows_in_the_row_that_it_interrupts() {
    let (mut scene, [cpu, other]) = (Scene::new(), Scene::cpus());
    let calm = scene.start("calm", &format!("pin {other} say moved spin 1000000"));
    scene.tasks[0].expect("moved");
    let victim = scene.busy("victim");
    let steering = "/sys/class/net/lo/queues/rx-0/rps_cpus";
    let mask = format!("{:x}{}", 1 << (cpu % 32), ",0".repeat(cpu / 32));
    let _steered = machine::Setting::change(steering, mask);
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    let (watch, start) = (Watch::start(WaitDetail::Interference), Instant::now());
    while start.elapsed() < LENGTH / 2 {
        socket.send_to(b"x", socket.local_addr().unwrap()).unwrap();
    }
    let seen = watch.finish();
    let kind = SOFTIRQ_KINDS.iter().position(|&kind| kind == "net_rx");
    let [hit, spared] = [&victim, &calm].map(|row| ms(seen.waits(row).softirqs[kind.unwrap()]));
    assert_roughly!(
        hit > 1.0 && hit < seen.ran(&victim) && spared < hit / 2.0,
        "{hit}, {spared}"
    );
}

fn the_sibling_hyperthread_is_named() {
    let (mut scene, [cpu, _]) = (Scene::new(), Scene::cpus());
    let sibling = machine::sibling_of(cpu).unwrap();
    let victim = scene.busy("victim");
    let steps = format!("pin {sibling} say moved repeat 100000 {{ spin 20 sleep 20 }}");
    let beside = scene.start("beside", &steps);
    scene.tasks[1].expect("moved");
    let watch = Watch::start(WaitDetail::Interference);
    std::thread::sleep(LENGTH);
    let seen = watch.finish();
    let overlap = |one, other| {
        let siblings = seen.waits(one).siblings;
        ms(siblings
            .iter()
            .find(|(id, _)| *id == seen.id(other))
            .unwrap()
            .1)
    };
    assert_eq!(overlap(&victim, &beside), overlap(&beside, &victim));
    // They ran side by side whenever the neighbour ran and the victim did not wait.
    let least = seen.ran(&beside) - ms(seen.waits(&victim).total());
    let truth = overlap(&victim, &beside).clamp(least, seen.ran(&beside));
    seen.assert_near(&victim, overlap(&victim, &beside), truth);
}
