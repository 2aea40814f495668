//! Files that are not what a runtime would have written, and containers that do not keep still.

use rustix::fs::{CWD, FileType, Mode, mknodat};

use super::*;
use crate::workloads::names::{MAX_NAME_BYTES, MAX_STORED_CONTAINERS};
use crate::workloads::root::MAX_FILE_BYTES;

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
            error.contains("host's root") && error.contains(path),
            "{error}"
        );
    }
}

#[test]
fn a_name_cannot_pass_for_one_of_our_rows() {
    let host = Host::new().with(DOCKER, docker_config("(idle)"));
    assert_eq!(host.identify("docker/{ID}").name, r"\x28idle)".into());
}

#[test]
fn only_so_much_of_a_store_is_kept() {
    for (others, name) in [
        (MAX_STORED_CONTAINERS - 1, "last"),
        (MAX_STORED_CONTAINERS, ID),
    ] {
        let mut list = vec![json!({"id": "x"}); others];
        list.push(json!({"id": ID, "names": ["last"]}));
        let file = "var/lib/containers/storage/overlay-containers/containers.json";
        let host = Host::new().with(file, list.into());
        assert_eq!(host.identify("libpod-{ID}.scope").name, name.into());
    }
}

/// `serve` holds counts back until then, and would hold these for ever.
#[test]
fn neither_new_cgroups_nor_a_hung_file_system_prolong_the_wait_for_a_name() {
    let host = Host::new();
    let resolvers = [host.resolver(&[]), Resolver::stuck()];
    eventually(|| {
        let settled = resolvers.iter().filter(|resolver| {
            for born in ["docker/{ID}", "docker/{ID}/inner"] {
                resolver.listener()(&cgroup(born));
            }
            resolver.catch_up();
            resolver.identify(&cgroup("docker/{ID}")).settled
        });
        settled.count() == resolvers.len()
    });
}

#[test]
fn cgroups_inside_a_container_cause_no_look_up() {
    let host = Host::new().with(DOCKER, docker_config("first"));
    let resolver = host.resolver(&["docker/{ID}"]);
    let _host = host.with(DOCKER, docker_config("read-again"));
    resolver.listener()(&cgroup("docker/{ID}/inner"));
    resolver.wait_for_due(PATIENCE);
    let identity = resolver.identify(&cgroup("docker/{ID}"));
    assert_eq!(identity.name, "first".into());
}
