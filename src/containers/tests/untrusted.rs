//! Files that are not what a runtime would have written.

use rustix::fs::{CWD, FileType, Mode, mknodat};

use super::*;
use crate::containers::root::MAX_FILE_BYTES;
use crate::containers::sources::MAX_NAME_BYTES;

/// The look-up must end, and go on to the next source.
fn assert_passed_over(host: &Host) {
    host.link("var/log/containers/web-0_shop_app-{ID}.log");
    assert_eq!(brief(&host.identify("docker/{ID}")), "shop|web-0|app|");
}

#[test]
fn a_pipe_or_a_directory_is_not_read() {
    let host = Host::new();
    mknodat(CWD, host.path(DOCKER), FileType::Fifo, Mode::RWXU, 0).unwrap();
    mknodat(CWD, host.path(TASKS), FileType::Fifo, Mode::RWXU, 0).unwrap();
    fs::create_dir(host.path("etc/docker/daemon.json")).unwrap();
    assert_passed_over(&host);
}

#[test]
fn a_file_beyond_the_limit_is_not_read() {
    let host = Host::new();
    let padding = " ".repeat(MAX_FILE_BYTES as usize);
    fs::write(
        host.path(DOCKER),
        format!("{}{padding}", docker_config("big")),
    )
    .unwrap();
    assert_passed_over(&host);
}

#[test]
fn broken_json_is_passed_over() {
    let nested = format!(r#"{{"x":{}"#, "[".repeat(100_000));
    for text in ["", r#"{"Name":"/a"#, r#"{"Name":7}"#, &nested] {
        let host = Host::new();
        fs::write(host.path(DOCKER), text).unwrap();
        assert_passed_over(&host);
    }
}

#[test]
fn a_link_in_place_of_a_file_is_not_followed() {
    let host = Host::new().with("elsewhere.json", docker_config("linked"));
    symlink("/elsewhere.json", host.path(DOCKER)).unwrap();
    assert_passed_over(&host);
}

#[test]
fn linked_directories_stay_below_the_host_root() {
    let outside = Host::new().with(DOCKER, docker_config("outside"));
    let absolute = outside.path("var/lib/docker");
    for target in [
        format!("{}", absolute.display()),
        format!("../../../../../..{}", absolute.display()),
    ] {
        let host = Host::new();
        symlink(target, host.path("var/lib/docker")).unwrap();
        assert_passed_over(&host);
    }
    let host = Host::new().with(
        "disk/containers/{ID}/config.v2.json",
        docker_config("moved"),
    );
    symlink("/disk", host.path("var/lib/docker")).unwrap();
    assert_eq!(host.identify("docker/{ID}").name, "moved".into());
}

#[test]
fn links_in_a_volume_stay_in_the_volume() {
    let node = json!({"Name": "/node", "MountPoints": {"/var": {"Name": "v1"}}});
    let host = Host::new().with("var/lib/docker/containers/{OTHER}/config.v2.json", node);
    host.link("private/containers/web-0_shop_app-{ID}.log");
    symlink("/private", host.path("var/lib/docker/volumes/v1/_data/log")).unwrap();
    assert_eq!(brief(&host.identify(KIND)), "||node|");
}

#[test]
fn names_are_cut_and_stay_text() {
    let name = format!("\x1b[2J\n{}", "é".repeat(100_000));
    let identity = Host::new()
        .with(DOCKER, docker_config(&name))
        .identify("docker/{ID}");
    assert_eq!(identity.name.as_bytes().len(), MAX_NAME_BYTES - 1);
    assert!(identity.name.text().starts_with(r"\x1b[2J\x0aéé"));
}

#[test]
fn a_wrong_host_root_is_refused() {
    let host = Host::new().with("file", json!(0));
    for path in ["file", "missing"] {
        let error = Resolver::start(&host.path(path)).unwrap_err().to_string();
        assert!(
            error.contains("--host-root") && error.contains(path),
            "{error}"
        );
    }
}
