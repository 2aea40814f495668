//! State that is not in its runtime's default place.

use super::*;

const ROOTLESS: &str = "user.slice/user-1000.slice/user@1000.service/user.slice";

fn host_with_user() -> Host {
    Host::new().with_text("etc/passwd", "ann:x:1000:5::/home/ann:/bin/sh\n")
}

#[test]
fn containerd_is_found_in_each_distribution() {
    for state in [
        "run/k0s/containerd",
        "var/snap/microk8s/common/run/containerd",
        "fast/state",
    ] {
        let bundle = format!("{state}/io.containerd.runtime.v2.task/k8s.io/{ID}/config.json");
        let config = "version = 2\r\nstate = '/fast/state/' # moved\r\n[grpc]\r\n";
        let host = (Host::new().with(&bundle, containerd_bundle("container")))
            .with_text("etc/containerd/config.toml", config);
        let identity = host.identify("kubepods/pod{UID}/{ID}");
        assert_eq!(brief(&identity), "shop|web-0|app|web:1", "{state}");
    }
}

#[test]
fn docker_is_found_when_remapped_or_moved() {
    let mounts = json!([{"type": "proc"}, {"source": "/by/flag/containers/{ID}/hostname"}]);
    for store in ["var/lib/docker/231072.231072", "big/ann", "by/flag"] {
        let file = format!("{store}/containers/{ID}/config.v2.json");
        let daemon = json!({"data-root": "/big/ann"});
        let host = (host_with_user().with(&file, docker_config("cache")))
            .with("home/ann/.config/docker/daemon.json", daemon)
            .with(
                &format!("{TASKS}/moby/{ID}/config.json"),
                json!({"mounts": mounts}),
            );
        let identity = host.identify(&format!("{ROOTLESS}/docker-{ID}.scope"));
        assert_eq!(brief(&identity), "||cache|redis:7", "{store}");
    }
}

#[test]
fn podman_is_found_where_its_configuration_says() {
    let (system, own) = ("etc", "home/ann/.config");
    for (directory, setting, store) in [
        (system, r#"graphroot = "/big/store""#, "big/store"),
        (system, r#"runroot = "/fast""#, "fast"),
        (
            system,
            "rootless_storage_path = '/big/${USER}/$UID'",
            "big/ann/1000",
        ),
        (own, "graphroot = '$HOME/store'", "home/ann/store"),
        (
            own,
            "graphroot = [",
            "home/ann/.local/share/containers/storage",
        ),
        (own, "transient_store = true", "run/user/1000/containers"),
    ] {
        let config = format!("{directory}/containers/storage.conf");
        let list = format!("{store}/overlay-containers/volatile-containers.json");
        let host = (host_with_user().with(&list, json!([{"id": ID, "names": ["db"]}])))
            .with_text(&config, &format!("[storage]\n{setting}\n"));
        let identity = host.identify(&format!("{ROOTLESS}/libpod-{ID}.scope"));
        assert_eq!(brief(&identity), "||db|", "{setting}");
    }
}
