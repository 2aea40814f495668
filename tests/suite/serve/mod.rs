//! `ktally serve`, scraped on loopback.

mod exporter;
mod soak;
mod waits;

use std::ffi::OsStr;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::ffi::OsStrExt;

use flate2::read::GzDecoder;
use rustix::process::Signal;
use rustix::thread::CapabilitySet;

pub use self::exporter::Exporter;
use self::exporter::container;
use crate::support::process::{eventually, ktally};
use crate::support::{GETPPID, Need, Process, Scratch, Suite, machine, retry};

const COUNTING: &[Need] = &[Need::Bpf, Need::Cgroups];

pub fn register(suite: &mut Suite) {
    suite.test(COUNTING, each_series_is_a_cgroups_own_count);
    suite.test(COUNTING, a_container_has_one_series_even_if_named_late);
    suite.test(COUNTING, a_short_job_is_an_increase_of_its_workload);
    suite.test(COUNTING, totals_outlast_a_kill_and_a_stop);
    suite.test(COUNTING, containers_are_selected_and_grouped);
    suite.test(COUNTING, units_and_machines_have_labels);
    suite.test(COUNTING, metrics_are_exported);
    suite.test(COUNTING, hostile_names_stay_text);
    suite.test(COUNTING, series_are_capped);
    suite.test(COUNTING, both_formats_and_readiness_are_served);
    suite.test(COUNTING, bad_clients_stall_nobody);
    suite.test(COUNTING, capabilities_are_given_up);
    suite.test(
        &[Need::Bpf, Need::Cgroups, Need::TwoCpus],
        only_the_chosen_cpus_count,
    );
    suite.test(&[], bad_flags_are_refused);
    soak::register(suite);
    waits::register(suite);
}

fn each_series_is_a_cgroups_own_count() {
    let top = Scratch::new();
    let (old, unused) = (top.child("old"), top.child("unused"));
    let exporter = Exporter::start("");
    let new = old.child("new");
    let mut worker = Process::worker(&format!("join {old} calls 701 join {new} calls 53"));
    let calls = |name: &str| exporter.scrape().calls(&format!("id=\"/{name}\""));
    assert_eq!(calls(&old.name), [701]);
    assert_eq!(calls(&new.name), [53]);
    assert!(calls(&top.name).is_empty() && calls(&unused.name).is_empty());
    worker.run("calls 4");
    assert_eq!(calls(&new.name), [57]);
    assert_eq!(exporter.scrape().losses(), []);
}

fn only_the_chosen_cpus_count() {
    let (top, cpus) = (Scratch::new(), machine::cpus());
    let (other, chosen) = (cpus[0], cpus[1]);
    let exporter = Exporter::start(&format!("-C {chosen}"));
    let steps = format!("pin {other} join {} calls 50 pin {chosen} calls 701", *top);
    let _worker = Process::worker(&steps);
    assert_eq!(exporter.scrape().calls(&top.name), [701]);
}

fn a_container_has_one_series_even_if_named_late() {
    let (top, exporter) = (Scratch::new(), Exporter::start(""));
    let web = container(&top, 1);
    let below = web.child("worker");
    let _worker = Process::worker(&format!("join {web} calls 100 join {below} calls 11"));
    exporter.name(1, "web-1_shop_nginx");
    exporter.await_calls(r#"namespace="shop",pod="web-1""#, &[111]);
    let scrape = exporter.scrape();
    assert_eq!(scrape.calls(&top.name), [111]);
    assert_eq!(scrape.calls(&format!("id=\"/{}\"", web.name)), [111]);
    assert_eq!(scrape.calls(r#"{container="nginx""#), [111]);
}

fn a_short_job_is_an_increase_of_its_workload() {
    let top = Scratch::new();
    let exporter = Exporter::start("--keep-ended 1 --scrape-interval 1");
    exporter.name(2, "job-1_batch_task");
    let (job, home) = (container(&top, 2), top.child("home"));
    let mut worker = Process::worker(&format!("join {job} calls 900 join {home}"));
    let mut seen = Vec::new();
    eventually(|| {
        std::thread::sleep(std::time::Duration::from_millis(100));
        seen.extend(exporter.scrape().workload_calls("batch/job"));
        seen.last() > Some(&0)
    });
    seen.dedup();
    assert_eq!(seen, [0, 900]);

    worker.run(&format!("rmdir {job}"));
    exporter.await_calls(r#"pod="job-1""#, &[]);
    worker.run(&format!("mkdir {job} join {job} calls 7"));
    exporter.await_calls(r#"workload="batch/job",generation="1""#, &[7]);
    assert_eq!(exporter.scrape().workload_calls("batch/job"), Some(907));
}

fn totals_outlast_a_kill_and_a_stop() {
    let (top, state) = (Scratch::new(), tempfile::tempdir().unwrap());
    let start = |interval: u32| {
        let state = state.path().display();
        Exporter::start(&format!("--state-dir {state} --scrape-interval {interval}"))
    };
    let (unit, home) = (top.child("job.service"), top.child("home"));
    let job = |calls: u32| {
        drop(Process::worker(&format!(
            "join {unit} calls {calls} join {home}"
        )))
    };
    let total = |exporter: &Exporter| exporter.scrape().workload_calls(&unit.name);

    let killed = start(3600);
    job(900);
    eventually(|| total(&killed) == Some(0));
    killed.process.signal(Signal::KILL);
    killed.process.finish();

    let stopped = start(1);
    eventually(|| total(&stopped) == Some(900));
    job(7);
    stopped.process.signal(Signal::TERM);
    stopped.process.finish();
    assert_eq!(total(&start(3600)), Some(907));
}

fn units_and_machines_have_labels() {
    let top = Scratch::new();
    let [whole, by_unit] = ["", "--by unit"].map(Exporter::start);
    let [host, a, b] = ["", "lxc.payload.box/", "lxc.payload.box/system.slice/b"]
        .map(|start| top.child(&format!("{start}a.service")));
    let _worker = Process::worker(&format!(
        "join {host} calls 1 join {a} calls 20 join {b} calls 300"
    ));
    whole.await_calls(&format!(r#"unit="{0}",workload="{0}""#, host.name), &[1]);
    whole.await_calls(
        r#"name="box",namespace="",pod="",unit="",workload="lxc/box""#,
        &[320],
    );
    by_unit.await_calls(r#"unit="lxc/box/a.service""#, &[20]);
    by_unit.await_calls(r#"unit="lxc/box/ba.service""#, &[300]);
}

fn containers_are_selected_and_grouped() {
    let (top, exporter) = (Scratch::new(), Exporter::start("--namespace shop --by pod"));
    let mut worker = Process::worker("");
    for (serial, names) in [(10, "web_shop_a"), (200, "web_shop_b"), (3000, "db_bank_a")] {
        exporter.name(serial, names);
        worker.run(&format!("join {} calls {serial}", container(&top, serial)));
    }
    exporter.await_calls(
        r#"id="shop/web",image="",name="",namespace="shop",pod="web""#,
        &[210],
    );
    assert!(exporter.scrape().calls("bank").is_empty());
    assert!(
        exporter
            .process
            .stderr()
            .contains("--namespace 'shop' matches nothing yet")
    );
}

fn metrics_are_exported() {
    let formula = GETPPID.replace(':', r"\:");
    let exporter = Exporter::start(&format!("--by pod --metric 'twice=2*{formula}'"));
    let top = Scratch::new();
    exporter.name(1, "web_shop_a");
    let _worker = Process::worker(&format!("join {} calls 350", container(&top, 1)));
    exporter.await_calls(r#"id="shop/web""#, &[350]);
    let scrape = exporter.scrape();
    let name = r#"ktally_metric{container="",metric="twice",id="shop/web""#;
    let lines = scrape.0.iter().filter(|(line, _)| line.starts_with(name));
    assert_eq!(Vec::from_iter(lines.map(|(_, value)| *value)), [700.0]);
}

fn hostile_names_stay_text() {
    let (top, exporter) = (Scratch::new(), Exporter::start(""));
    let mut worker = Process::worker("");
    // The first two read alike.
    let names: [&[u8]; 4] = [b"a\xff", br"a\xff", b"b\"} 1 \x1b[2J\r", b"c\\"];
    for (name, calls) in names.into_iter().zip([1, 20, 300, 4000]) {
        let cgroup = top.path().join(OsStr::from_bytes(name));
        fs::create_dir(&cgroup).unwrap();
        machine::write(cgroup.join("cgroup.procs"), worker.pid());
        worker.run(&format!("calls {calls}"));
    }
    let scrape = exporter.scrape();
    let calls = |quoted: &str| scrape.calls(&format!("id=\"/{}/{quoted}\",", top.name));
    assert_eq!(calls(r"a\\xff"), [21]);
    assert_eq!(calls(r#"b\"} 1 \\x1b[2J\\x0d"#), [300]);
    assert_eq!(calls(r"c\\"), [4000]);
}

fn series_are_capped() {
    let (top, exporter) = (Scratch::new(), Exporter::start("--max-series 1"));
    let home = top.child("home");
    let _worker = Process::worker(&format!("join {home} calls 1"));
    let before = exporter.scrape();
    let _late = Process::worker(&format!("join {} calls 5000", top.child("late")));
    let after = exporter.scrape();
    assert_eq!(after.calls("").len() - after.calls("(idle)").len(), 2);
    // Other tests' calls end up there too.
    assert!(after.increase(&before, "(overflow)") >= 5000);
    assert!(after.0["ktally_overflow_cgroups"] >= 1.0);
}

fn both_formats_and_readiness_are_served() {
    let exporter = Exporter::start("");
    let get = |path: &str, accept: &str| {
        exporter.exchange(&format!("GET {path} HTTP/1.0\r\nAccept: {accept}\r\n\r\n"))
    };
    let plain = get("/metrics", "*/*");
    assert!(
        plain.contains("content-type: text/plain; version=0.0.4"),
        "{plain}"
    );
    assert!(plain.contains("\n# TYPE container_perf_events_total counter\n"));
    let open = get("/metrics?x=1", "application/openmetrics-text");
    assert!(open.contains("content-type: application/openmetrics-text; version=1.0.0"));
    assert!(
        open.contains("\n# TYPE container_perf_events counter\n") && open.ends_with("\n# EOF\n")
    );
    let mut stream = exporter.connect();
    let request = "GET /metrics HTTP/1.0\r\nAccept-Encoding: br, GZIP;q=0.5\r\n\r\n";
    stream.write_all(request.as_bytes()).unwrap();
    let mut answer = BufReader::new(stream);
    let head = (&mut answer).lines().map(Result::unwrap);
    let head = Vec::from_iter(head.take_while(|line| !line.is_empty()));
    assert!(head.contains(&"content-encoding: gzip".into()), "{head:?}");
    let body = std::io::read_to_string(GzDecoder::new(answer)).unwrap();
    assert!(body.contains("\nktally_series "));
    assert!(get("/ready", "*/*").starts_with("HTTP/1.0 200"));
    assert!(get("/other", "*/*").starts_with("HTTP/1.0 404"));
    assert!(
        exporter
            .exchange("POST /metrics HTTP/1.0\r\n\r\n")
            .starts_with("HTTP/1.0 405")
    );

    exporter.process.signal(Signal::TERM);
    assert_eq!(exporter.process.finish().status, 0);
}

fn bad_clients_stall_nobody() {
    let (top, exporter) = (Scratch::new(), Exporter::start(""));
    let home = top.child("home");
    let mut worker = Process::worker(&format!("join {home} calls 9"));

    // Silent, unfinished and never reading, and more of them than may be open at once.
    let requests = [
        "",
        "GET /metrics HT",
        "GET /metrics HTTP/1.1\r\nHost: x\r\n\r\n",
    ];
    let stuck = Vec::from_iter(requests.iter().cycle().take(300).map(|request| {
        let mut stream = exporter.connect();
        let _ = stream.write_all(request.as_bytes());
        stream
    }));
    worker.run("calls 90");
    // While several answers are still being sent, the newest of them is sent again.
    exporter.await_calls(&top.name, &[99]);
    let descriptors = fs::read_dir(format!("/proc/{}/fd", exporter.process.pid())).unwrap();
    let targets = descriptors.filter_map(|entry| fs::read_link(entry.ok()?.path()).ok());
    assert!(
        targets
            .filter(|target| target.to_string_lossy().starts_with("socket:"))
            .count()
            < 140
    );
    drop(stuck);

    let huge = format!(
        "GET /metrics HTTP/1.1\r\nX: {}\r\n\r\n",
        "x".repeat(1 << 20)
    );
    assert!(!exporter.exchange(&huge).contains("200 OK"));
    assert!(
        exporter
            .exchange("\0\x01garbage\r\n\r\n")
            .starts_with("HTTP/1.1 400")
    );
    let endless = "GET /ready HTTP/1.1\r\nContent-Length: 99999999999\r\n\r\n";
    assert!(exporter.exchange(endless).starts_with("HTTP/1.1 200"));

    std::thread::scope(|scope| {
        // Only the test's own thread can make it start again.
        let scrapers = [(); 30].map(|()| scope.spawn(|| exporter.scrape_despite_skips()));
        let scrapes = scrapers.map(|scraper| scraper.join().unwrap());
        retry::abandon_if_disturbed(&exporter.process.stderr());
        for scrape in scrapes {
            assert_eq!(scrape.calls(&top.name), [99]);
        }
    });
}

fn capabilities_are_given_up() {
    let exporter = Exporter::start("");
    let mut allowed = CapabilitySet::BPF | CapabilitySet::PERFMON | CapabilitySet::DAC_READ_SEARCH;
    let paranoia = machine::read("/proc/sys/kernel/perf_event_paranoid");
    allowed.set(
        CapabilitySet::SYS_ADMIN,
        paranoia.trim().parse::<i32>().unwrap() > 2,
    );

    // Once it has answered, the server's thread has its name.
    exporter.scrape();
    let pid = exporter.process.pid();
    for thread in fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten() {
        let status = machine::read(thread.path().join("status"));
        let is_main = thread.file_name() == *pid.to_string();
        let is_server = status.starts_with("Name:\tktally-http\n");
        let held = if is_main || is_server {
            0
        } else {
            allowed.bits()
        };
        for (set, mask) in [("Prm", held), ("Eff", held), ("Inh", 0), ("Amb", 0)] {
            assert!(
                status.contains(&format!("Cap{set}:\t{mask:016x}")),
                "{status}"
            );
        }
        assert!(status.contains("NoNewPrivs:\t1"));
    }
}

fn bad_flags_are_refused() {
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    for (flags, cause) in [
        ("--listen :9742", "an IP address and a port"),
        (
            &format!("--listen {}", taken.local_addr().unwrap()),
            "in use",
        ),
        (
            "--listen 0 -e duration_time",
            "cannot be counted per cgroup",
        ),
        (
            "--listen 0 -e cs/name=x/,faults/name=x/",
            "two different events",
        ),
        ("--listen 0 --by process", "no series for processes"),
        ("--listen 0 --max-series 0", "--max-series"),
        ("--listen 0 --scrape-interval 0", "--scrape-interval"),
        ("--listen 0 --events-dir /nowhere -e a.b", "/nowhere"),
    ] {
        let output = Process::start(&ktally(&format!("serve {flags}"))).finish();
        assert!(
            output.status != 0 && output.stderr.contains(cause),
            "{output:?}"
        );
    }
}
