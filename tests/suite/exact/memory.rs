//! Memory follows the rows that are shown, and what is left out of it is still printed.

use std::time::Duration;

use crate::support::retry::assert_roughly;
use crate::support::{Backend, GETPPID, Need, Process, Scratch, Stat, Suite, machine};

pub fn register(suite: &mut Suite) {
    suite.on_both(&[Need::Cgroups], every_unit_has_a_line_with_its_own_count);
    let alone = &[Need::Cgroups, Need::Bpf, Need::Alone];
    suite.test(alone, idle_cgroups_take_no_memory_for_each_cpu);
    suite.test(alone, ended_containers_take_no_memory_and_stay_counted);
}

/// The heap and other private memory, in bytes.
fn own_memory(process: &Process) -> u64 {
    let status = machine::read(format!("/proc/{}/status", process.pid()));
    let status = status.replace(" kB", "");
    machine::values(&status, "RssAnon").next().unwrap() << 10
}

fn every_unit_has_a_line_with_its_own_count(backend: Backend) {
    let (top, cpus) = (Scratch::new(), machine::cpus());
    let (busy, idle) = (top.child("busy"), top.child("idle"));
    let steps = format!("pin {} join {busy} calls 700", cpus.last().unwrap());
    let run = |split| {
        let stat = Stat::calls(backend).with(split).cgroups(&[&busy, &idle]);
        stat.run(&steps)
    };
    let mut expected = vec![0; 2 * cpus.len()];
    expected[cpus.len() - 1] = 700;
    run("-A").assert_counts(&expected);

    let report = run("--per-socket");
    assert_eq!(report.sum(GETPPID, &busy.name), 700.0, "{report}");
    let lines = report.text.lines().filter(|line| line.contains(GETPPID));
    let summed = lines.map(|line| line.split(',').nth(1).unwrap().parse::<usize>().unwrap());
    assert_eq!(summed.sum::<usize>(), 2 * cpus.len(), "{report}");
}

fn idle_cgroups_take_no_memory_for_each_cpu() {
    const CGROUPS: u64 = 500;
    let top = Scratch::new();
    for n in 0..CGROUPS {
        top.child(&n.to_string());
    }
    let memory = |split| {
        let events = "-e cs ".repeat(40);
        let mut stat = Stat::new(&events).with("--by image").with(split).start();
        stat.control("enable");
        own_memory(&stat.process)
    };
    // One more row for each cgroup would take 1,600 bytes in the session, and again in a snapshot.
    let most = memory("") + CGROUPS * 1200;
    for split in ["--per-socket", "-A"] {
        let used = memory(split);
        assert!(used < most, "{split} takes {used} bytes, not under {most}");
    }
}

fn ended_containers_take_no_memory_and_stay_counted() {
    const ROUND: u64 = 320;
    let (top, files) = (Scratch::new(), tempfile::tempdir().unwrap());
    let options = format!("--by image --host-root {}", files.path().display());
    let stats = ["", "-I 700 --summary", "-I 600000"].map(|timing| {
        let stat = Stat::calls(Backend::Bpf).with(&options).with(timing);
        stat.start()
    });
    let mut worker = Process::worker("");
    let mut round = || {
        for n in 0..ROUND {
            let id = format!("{:064x}", fastrand::u128(..));
            let state = files.path().join("var/lib/docker/containers").join(&id);
            std::fs::create_dir_all(&state).unwrap();
            let config = r#"{"Name":"/job","Config":{"Image":"brief"}}"#;
            std::fs::write(state.join("config.v2.json"), config).unwrap();
            let job = top.child(&format!("docker-{id}.scope"));
            // Moving is slow, so only some containers run.
            if n % 40 == 0 {
                worker.run(&format!("join {job} calls 7 join {}", *top));
            }
            std::fs::remove_dir(job.path()).unwrap();
        }
        // ktally looks for ended containers once a second.
        std::thread::sleep(Duration::from_millis(1200));
        own_memory(&stats[0].process)
    };
    let sizes = [round(), round(), round()];
    for (stat, copies) in stats.into_iter().zip([1, 2, 1]) {
        let report = stat.stop();
        let calls = 3 * ROUND / 40 * 7 * copies;
        assert_eq!(report.sum(GETPPID, "brief"), calls as f64, "{report}");
    }
    // Each would keep about 1,400 bytes. How many still wait for the next look is up to chance.
    assert_roughly!(sizes[2] < sizes[0] + 2 * ROUND * 800, "{sizes:?}");
}
