//! `ktally tables install`, always with `--from`.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::fs::{chown, symlink};

use super::Home;
use crate::support::{Need, Suite};

pub fn register(suite: &mut Suite) {
    suite.test(&[], only_this_cpus_files_are_installed);
    suite.test(&[], amds_come_from_the_linux_sources);
    suite.test(&[], arms_come_from_either_repository);
    suite.test(&[], a_failure_leaves_the_old_tables);
    suite.test(&[], only_the_draft_of_a_killed_run_is_removed);
    suite.test(&[], an_edited_table_is_not_hidden_by_its_index);
    suite.test(&[Need::Curl], a_mirror_is_read_over_http);
    suite.test(&[Need::Root], root_ignores_the_tables_of_another_user);
    suite.test(&[Need::Root], root_ignores_the_index_of_another_user);
    suite.test(&[Need::Root], root_says_why_it_does_not_run_a_curl);
}

const INSTALL: &str = "tables install --user --from copy";
const PLACE: &str = ".local/share/ktally/tables";
const MAP: &str = "Family-model,Version,Filename,EventType\n\
                   GenuineIntel-6-55,V1,/OLD/old_core.json,core,,,\n\
                   GenuineIntel-6-8F,V1,/X/x_core.json,core,,,\n\
                   GenuineIntel-6-8F,V1,/X/x_matrix.json,offcore,,,\n\
                   GenuineIntel-6-8F,V1,/X/x_metrics.json,metrics,,,\n";
const METRICS: &str = r#"{"Metrics": [{"MetricName": "two", "Formula": "2"}]}"#;

fn events(code: &str) -> String {
    format!(r#"{{"Events": [{{"EventName": "MADE_UP.LOADS", "EventCode": "0x{code}"}}]}}"#)
}

fn with_perfmon() -> Home {
    let home = Home::new("GenuineIntel-6-8F-8");
    home.write("copy/mapfile.csv", MAP);
    home.write("copy/X/x_core.json", &events("a1b"));
    home.write("copy/X/x_metrics.json", METRICS);
    home
}

#[track_caller]
fn install(home: &Home, command: &str, amounts: &str) {
    let output = home.run(command);
    assert!(
        output.status == 0 && output.stdout.contains(amounts),
        "{output:?}"
    );
}

#[track_caller]
fn assert_nothing_is_left_over(home: &Home) {
    let beside = fs::read_dir(home.path(PLACE).parent().unwrap()).unwrap();
    assert_eq!(beside.count(), 1);
}

fn only_this_cpus_files_are_installed() {
    let home = with_perfmon();
    install(&home, INSTALL, "1 events and 1 metrics");
    home.assert_encodes("made_up.loads", "a1b");
    assert!(home.run("list --raw-dump metric").stdout.contains(" two"));
    let message = home.refusal("stat -e not_in.any_table true");
    assert!(message.ends_with("`ktally list`"), "{message}");

    home.write("copy/X/x_core.json", &events("c2d"));
    install(&home, INSTALL, "1 events");
    home.assert_encodes("made_up.loads", "c2d");
    assert_nothing_is_left_over(&home);
}

fn amds_come_from_the_linux_sources() {
    let mut home = Home::new("AuthenticAMD-25-9-1");
    let x86 = "copy/tools/perf/pmu-events/arch/x86";
    let map = "AuthenticAMD-25-[01],v1,amdzen4,core\nAuthenticAMD-25-[[:xdigit:]]+,v1,amdzen3,core";
    home.write(&format!("{x86}/mapfile.csv"), map);
    for name in "branch cache core data-fabric floating-point memory other recommended".split(' ') {
        let table = format!(r#"[{{"EventName": "of_{name}", "EventCode": "0xa1b"}}]"#);
        home.write(&format!("{x86}/amdzen3/{name}.json"), &table);
    }
    install(&home, INSTALL, "8 events");
    home.cpu_id = "AuthenticAMD-25-9-2";
    home.assert_encodes("of_other", "a1b");
    // The disk has moved to a CPU with other tables.
    home.cpu_id = "AuthenticAMD-25-1-1";
    home.assert_unknown("of_other");
}

fn arms_come_from_either_repository() {
    let mut home = Home::new("0x00000000410fd493");
    let cpus = r#"{"cpus": [{"name": "Neoverse N2", "cpuid": "0x41d49"}]}"#;
    home.write("copy/cpus.json", cpus);
    let list = r#"{"cpuid": "0x41d49", "events": [{"name": "MADE_UP", "code": 2587}]}"#;
    home.write("copy/pmu/neoverse-n2.json", list);
    install(&home, INSTALL, "1 events and 0 metrics");
    home.assert_encodes("made_up", "a1b");

    let specification = r#"{"product_configuration": {}, "events": {"MADE_UP": {"code": "0x0C2D"}},
                            "metrics": {"twice": {"formula": "2 * MADE_UP"}}}"#;
    home.write(
        "copy/data/pmu/cpu/neoverse/neoverse-n2-r0p3.json",
        specification,
    );
    install(&home, INSTALL, "1 events and 1 metrics");
    home.assert_encodes("made_up", "c2d");
    home.cpu_id = "0x00000000411fd490";
    home.assert_unknown("made_up");
}

fn a_failure_leaves_the_old_tables() {
    let outside = MAP.replace("/X/x_metrics", "/../outside");
    for (path, contents, cause) in [
        ("X/x_metrics.json", &METRICS[..20], "is not an event table"),
        ("X/x_metrics.json", "[]", "x_metrics.json is unusable"),
        (
            "mapfile.csv",
            &MAP.replace("x_metrics", "gone"),
            "cannot get copy/X/gone.json",
        ),
        (
            "mapfile.csv",
            &MAP.replace("8F", "97"),
            "for the CPU 'GenuineIntel-6-8F-8'",
        ),
        ("mapfile.csv", &outside, "leads out of the repository"),
        ("mapfile.csv", "<html>", "line 1: expected a CPU id"),
    ] {
        let home = with_perfmon();
        install(&home, INSTALL, "1 events");
        home.write("copy/X/x_core.json", &events("c2d"));
        home.write(&format!("copy/{path}"), contents);
        let message = home.refusal(INSTALL);
        assert!(message.contains(cause), "{message}");
        home.assert_encodes("made_up.loads", "a1b");
        assert_nothing_is_left_over(&home);
    }
    let message = with_perfmon().refusal("tables install --user --from nowhere");
    assert!(message.contains("'nowhere' is neither"), "{message}");
    let message = with_perfmon().refusal(&format!("{INSTALL}/X"));
    assert!(message.contains("the top directory"), "{message}");
}

fn only_the_draft_of_a_killed_run_is_removed() {
    let home = with_perfmon();
    // No pid is this high, and 1 is always in use.
    let others = [".draft-1", ".5000000", "2.draft-5000000"];
    let file = |ending| format!("{PLACE}{ending}/mapfile.csv");
    for ending in others.into_iter().chain([".draft-5000000"]) {
        home.write(&file(ending), MAP);
    }
    install(&home, INSTALL, "1 events");
    assert!(!home.path(&format!("{PLACE}.draft-5000000")).exists());
    for ending in others {
        assert!(home.path(&file(ending)).exists(), "{ending}");
    }
}

fn an_edited_table_is_not_hidden_by_its_index() {
    let home = with_perfmon();
    install(&home, INSTALL, "1 events");
    assert!(home.path(PLACE).join("X/x_core.json.index").exists());
    home.write(&format!("{PLACE}/X/x_core.json"), &events("0c2d"));
    home.assert_encodes("made_up.loads", "c2d");
}

/// Serves the directory `copy` as `/whole`, and as `/cut` without the end of each table.
fn serve(home: &Home) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, root) = (listener.local_addr().unwrap(), home.path("copy"));
    std::thread::spawn(move || {
        for mut client in listener.incoming().map(Result::unwrap) {
            let lines = BufReader::new(&client).lines().map(Result::unwrap);
            let request: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let target = request[0].split(' ').nth(1).unwrap();
            let (way, path) = target[1..].split_once('/').unwrap();
            let answer = match (way, fs::read_to_string(root.join(path))) {
                ("moved", _) => format!("302 Found\r\nLocation: /whole/{path}\r\n\r\n"),
                ("whole" | "cut", Ok(text)) => {
                    let length = text.len() + usize::from(way == "cut" && path.ends_with("json"));
                    format!("200 OK\r\nContent-Length: {length}\r\n\r\n{text}")
                }
                _ => "404 Not Found\r\n\r\n".into(),
            };
            client
                .write_all(format!("HTTP/1.0 {answer}").as_bytes())
                .unwrap();
        }
    });
    format!("tables install --user --from http://{address}")
}

fn a_mirror_is_read_over_http() {
    let home = with_perfmon();
    let command = serve(&home);
    let message = home.refusal(&format!("{command}/whole"));
    assert!(message.contains("needs curl"), "{message}");
    symlink("/usr/bin/curl", home.path("bin/curl")).unwrap();
    for (way, cause) in [("cut", "x_core.json"), ("none", "has no such file")] {
        let message = home.refusal(&format!("{command}/{way}"));
        assert!(message.contains(cause), "{message}");
        assert!(!home.path(PLACE).exists());
    }
    install(
        &home,
        &format!("{command}/moved/"),
        "1 events and 1 metrics",
    );
    home.assert_encodes("made_up.loads", "a1b");
}

fn root_ignores_the_tables_of_another_user() {
    let home = with_perfmon();
    install(&home, INSTALL, "1 events");
    chown(home.path(".local"), Some(65534), None).unwrap();
    home.assert_unknown("made_up.loads");
    let message = home.refusal(INSTALL);
    assert!(message.contains("another user can change"), "{message}");
}

fn root_ignores_the_index_of_another_user() {
    let home = with_perfmon();
    install(&home, INSTALL, "1 events");
    let table = format!("{PLACE}/X/x_core.json");
    let index = home.path(&format!("{table}.index"));
    // Another code, and its checksum, make a sound index that differs from its table.
    let mut bytes = fs::read(&index).unwrap();
    let name = (bytes.windows(5).position(|bytes| bytes == b"LOADS")).unwrap();
    let code = (bytes.windows(3).rposition(|bytes| bytes == b"a1b")).unwrap();
    let part = name - "....MADE_UP.".len()..code + 3;
    let checksum = |bytes: &[u8]| postcard::to_stdvec(&crc32fast::hash(&bytes[part.clone()]));
    let old = checksum(&bytes).unwrap();
    bytes[code..][..3].copy_from_slice(b"c2d");
    let new = checksum(&bytes).unwrap();
    let at = bytes.windows(old.len()).position(|bytes| bytes == old);
    bytes[at.unwrap()..][..old.len()].copy_from_slice(&new);
    fs::write(&index, bytes).unwrap();
    home.assert_encodes("made_up.loads", "c2d");
    chown(index, Some(65534), None).unwrap();
    home.assert_encodes("made_up.loads", "a1b");
}

fn root_says_why_it_does_not_run_a_curl() {
    let home = with_perfmon();
    symlink("/bin/sh", home.path("bin/curl")).unwrap();
    chown(home.path("bin"), Some(65534), None).unwrap();
    let message = home.refusal(&format!("{}/whole", serve(&home)));
    assert!(message.contains("another user could have"), "{message}");
}
