//! Names on fixture trees, in the formats that the runtimes write.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use proptest::prelude::*;
use serde_json::{Value, json};

use super::{Identity, Kind, Resolver};
use crate::model::name::Name;

mod kinds;
mod places;
mod untrusted;

const ID: &str = "8d5f1c0e7a3b49c2a6e1f09b7c4d2e8a5b3c6d9e0f1a2b4c7d8e9f0a1b2c3d4e";
const OTHER: &str = "1111111111112222222222222222222222222222222222222222222222222222";
const UID: &str = "0f6d2c1e-8a4b-4c3d-9e5f-7a1b2c3d4e5f";
const TASKS: &str = "run/containerd/io.containerd.runtime.v2.task";
const DOCKER: &str = "var/lib/docker/containers/{ID}/config.v2.json";

/// Every shape of path under which a kubelet puts a container.
const KUBELET_SHAPES: [&str; 14] = [
    "kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod{U_D}.slice/cri-containerd-{ID}.scope",
    "kubepods.slice/kubepods-besteffort.slice/kubepods-besteffort-pod{U_D}.slice/crio-{ID}.scope",
    "kubepods.slice/kubepods-pod{U_D}.slice/docker-{ID}.scope",
    "kubepods/burstable/pod{UID}/{ID}",
    "kubepods/besteffort/pod{UID}/crio-{ID}",
    "kubepods/pod{UID}/{ID}",
    "kubepods/pod{UID}/kata_{ID}",
    "system.slice/containerd.service/kubepods-burstable-pod{U_D}.slice:cri-containerd:{ID}",
    "system.slice/kubepods-pod{U_D}.slice:cri-containerd:{ID}",
    "kubepods-besteffort-pod{U_D}.slice:cri-containerd:{ID}",
    "kubelet.slice/kubelet-kubepods.slice/kubelet-kubepods-pod{U_D}.slice/cri-containerd-{ID}.scope",
    KIND,
    "docker/{OTHER}/kubepods.slice/kubepods-pod{U_D}.slice/docker-{ID}.scope",
    "k8s.io/{ID}",
];
const KIND: &str = "system.slice/docker-{OTHER}.scope/kubelet.slice/kubelet-kubepods.slice/kubelet-kubepods-burstable.slice/kubelet-kubepods-burstable-pod{U_D}.slice/cri-containerd-{ID}.scope";

fn expand(text: &str) -> String {
    let text = text.replace("{ID}", ID).replace("{OTHER}", OTHER);
    (text.replace("{UID}", UID)).replace("{U_D}", &UID.replace('-', "_"))
}

fn cgroup(text: &str) -> Name {
    expand(text).as_str().into()
}

struct Host(tempfile::TempDir);

impl Host {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// Makes the directories that lead to it.
    fn path(&self, path: &str) -> PathBuf {
        let path = self.0.path().join(expand(path));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    fn with(self, path: &str, contents: Value) -> Self {
        self.with_text(path, &contents.to_string())
    }

    fn link(&self, path: &str) {
        symlink("/var/log/pods/nowhere/0.log", self.path(path)).unwrap();
    }

    fn with_text(self, path: &str, contents: &str) -> Self {
        fs::write(self.path(path), expand(contents)).unwrap();
        self
    }

    /// Links a container of the pod `shop/web-0` as the kubelet does.
    fn link_container(&self, container: &str, id: &str) {
        let target = format!("/var/log/pods/shop_web-0_{UID}/{container}/0.log");
        let link = format!("var/log/containers/web-0_shop_{container}-{id}.log");
        symlink(target, self.path(&link)).unwrap();
    }

    fn resolver(&self, births: &[&str]) -> Resolver {
        let resolver = Resolver::start(self.0.path()).unwrap();
        (births.iter()).for_each(|birth| resolver.listener()(&cgroup(birth)));
        resolver.wait_for_due(PATIENCE);
        resolver
    }

    fn identify(&self, path: &str) -> Arc<Identity> {
        self.resolver(&[path]).identify(&cgroup(path))
    }
}

const PATIENCE: Duration = Duration::from_secs(120);

fn eventually(reached: impl Fn() -> bool) {
    let start = Instant::now();
    while !reached() {
        assert!(start.elapsed() < PATIENCE);
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// `NAMESPACE|POD|CONTAINER|IMAGE`
fn brief(identity: &Identity) -> String {
    let Identity {
        namespace,
        pod,
        container,
        image,
        ..
    } = identity;
    format!("{namespace}|{pod}|{container}|{image}")
}

fn containerd_bundle(kind: &str) -> Value {
    json!({"process": {"env": ["PASSWORD=secret"]}, "annotations": {
        "io.kubernetes.cri.container-type": kind,
        "io.kubernetes.cri.container-name": "app",
        "io.kubernetes.cri.image-name": "web:1",
        "io.kubernetes.cri.sandbox-name": "web-0",
        "io.kubernetes.cri.sandbox-namespace": "shop",
    }})
}

fn docker_config(name: &str) -> Value {
    json!({"Name": format!("/{name}"), "Config": {"Image": "redis:7", "Labels": null}, "MountPoints": {}})
}

#[test]
fn pods_are_named_under_every_runtime_and_driver() {
    let labels = json!({
        "io.kubernetes.container.name": "app",
        "io.kubernetes.pod.name": "web-0",
        "io.kubernetes.pod.namespace": "shop",
        "io.kubernetes.cri-o.ImageName": "web:1",
    });
    let bundle = containerd_bundle("container");
    let logs = Host::new();
    logs.link("var/log/containers/web-0_shop_app-{ID}.log");
    let hosts = [
        (
            Host::new().with(&format!("{TASKS}/k8s.io/{ID}/config.json"), bundle.clone()),
            "web:1",
        ),
        (
            Host::new().with(
                "run/k3s/containerd/io.containerd.runtime.v2.task/k8s.io/{ID}/config.json",
                bundle,
            ),
            "web:1",
        ),
        (
            Host::new().with(
                "run/containers/storage/overlay-containers/{ID}/userdata/config.json",
                json!({"annotations": labels}),
            ),
            "web:1",
        ),
        (
            Host::new().with(
                DOCKER,
                json!({"Name": "/k8s_app", "Config": {"Image": "web:1", "Labels": labels}}),
            ),
            "web:1",
        ),
        (logs, ""),
    ];
    for (host, image) in &hosts {
        for shape in KUBELET_SHAPES {
            for below in ["", "/container", "/system.slice/cron.service"] {
                let identity = host.identify(&format!("{shape}{below}"));
                assert_eq!(
                    brief(&identity),
                    format!("shop|web-0|app|{image}"),
                    "{shape}"
                );
                assert_eq!(
                    (&identity.cgroup, &identity.id),
                    (&cgroup(shape), &ID.into())
                );
                assert!(identity.settled && identity.is_named());
                assert_ne!(identity.unit, "cron.service".into());
            }
        }
    }
}

#[test]
fn docker_is_found_wherever_it_keeps_its_data() {
    for (store, path) in [
        ("var/lib/docker", "docker/{ID}"),
        ("var/lib/docker", "system.slice/docker-{ID}.scope"),
        ("var/snap/docker/common/var-lib-docker", "docker/{ID}"),
        ("data/docker", "docker/{ID}"),
        (
            "home/ann/.local/share/docker",
            "user.slice/user-1000.slice/user@1000.service/user.slice/docker-{ID}.scope",
        ),
    ] {
        let mut host = Host::new()
            .with(
                &format!("{store}/containers/{ID}/config.v2.json"),
                docker_config("cache"),
            )
            .with(
                &format!("{TASKS}/moby/{ID}/config.json"),
                json!({"ociVersion": "1"}),
            );
        if store == "data/docker" {
            host = host.with(
                "etc/docker/daemon.json",
                json!({"data-root": "/data/docker"}),
            );
        }
        fs::write(
            host.path("etc/passwd"),
            "root:x:0:0::/root:\nann:x:1000:5::/home/ann:/bin/sh\n",
        )
        .unwrap();
        let identity = host.identify(path);
        assert_eq!(brief(&identity), "||cache|redis:7", "{store}");
        assert_eq!(identity.name, "cache".into());
    }
}

#[test]
fn podman_is_found_in_both_lists_and_in_homes() {
    let metadata = json!({"image-name": "pg:16", "name": "db"}).to_string();
    let list =
        json!([{"id": OTHER, "names": null}, {"id": ID, "names": ["db"], "metadata": metadata}]);
    let system = "var/lib/containers/storage";
    for (store, path) in [
        (system, "machine.slice/libpod-{ID}.scope"),
        (system, "machine.slice/libpod-{ID}.scope/container"),
        (system, "system.slice/db.service/libpod-payload-{ID}"),
        (system, "libpod_parent/libpod-{ID}"),
        (system, "libpod_parent/{OTHER}/libpod-{ID}"),
        (
            "home/ann/.local/share/containers/storage",
            "user.slice/user-1000.slice/user@1000.service/user.slice/libpod-{ID}.scope/container",
        ),
    ] {
        for file in ["containers.json", "volatile-containers.json"] {
            let host =
                Host::new().with(&format!("{store}/overlay-containers/{file}"), list.clone());
            fs::write(host.path("etc/passwd"), "ann:x:1000:5::/home/ann:/bin/sh\n").unwrap();
            assert_eq!(brief(&host.identify(path)), "||db|pg:16", "{path}");
        }
    }
}

#[test]
fn containerd_without_kubernetes() {
    let host = Host::new()
        .with(
            &format!("{TASKS}/default/api/config.json"),
            json!({"linux": {}}),
        )
        .with(
            &format!("{TASKS}/default/{ID}/config.json"),
            json!({"annotations": {"nerdctl/name": "web"}}),
        );
    assert_eq!(brief(&host.identify("default/api/inner")), "||api|");
    assert_eq!(
        brief(&host.identify("system.slice/nerdctl-{ID}.scope")),
        "||web|"
    );
    let plain = host.identify("default/plain");
    assert!(plain.is_host() && plain.settled);
}

#[test]
fn a_nested_node_is_read_through_its_volume() {
    for (mount, logs) in [("/var", "_data/log"), ("/var/log", "_data")] {
        let node = json!({"Name": "/node", "MountPoints": {mount: {"Name": "v1"}}});
        let host = Host::new().with("var/lib/docker/containers/{OTHER}/config.v2.json", node);
        assert_eq!(brief(&host.identify(KIND)), "||node|");
        host.link(&format!(
            "var/lib/docker/volumes/v1/{logs}/containers/web-0_shop_app-{ID}.log"
        ));
        assert_eq!(brief(&host.identify(KIND)), "shop|web-0|app|");
        assert_eq!(
            brief(&host.identify("system.slice/docker-{OTHER}.scope/init.scope")),
            "||node|"
        );
    }
}

#[test]
fn the_pause_container_and_the_monitor_belong_to_the_pod() {
    let [app, pause, monitor] =
        ["{ID}", "{OTHER}", "crio-conmon-{ID}"].map(|last| format!("kubepods/pod{UID}/{last}"));
    let host = Host::new();
    host.link_container("app", ID);
    let resolver = host.resolver(&[&pause, &monitor, &app]);
    assert_eq!(
        brief(&resolver.identify(&cgroup(&pause))),
        "shop|web-0|POD|"
    );
    assert_eq!(brief(&resolver.identify(&cgroup(&monitor))), "shop|web-0||");

    let host = Host::new().with(
        &format!("{TASKS}/k8s.io/{OTHER}/config.json"),
        containerd_bundle("sandbox"),
    );
    assert_eq!(host.identify(&pause).container, "POD".into());
}

#[test]
fn pod_directories_name_ordinary_and_static_pods() {
    for uid in [UID, "5a1b2c3d4e5f60718293a4b5c6d7e8f9"] {
        let host = Host::new();
        fs::create_dir(host.path(&format!("var/log/pods/shop_web-0_{uid}"))).unwrap();
        let identity = host.identify(&format!("kubepods/pod{uid}/{ID}"));
        assert_eq!(brief(&identity), "shop|web-0|8d5f1c0e7a3b|");
    }
}

#[test]
fn a_link_that_was_cut_still_matches() {
    let (host, pod) = (Host::new(), "p".repeat(220));
    host.link(&format!(
        "var/log/containers/{pod}_shop_my-app-{}.log",
        &ID[..18]
    ));
    assert_eq!(
        brief(&host.identify("k8s.io/{ID}")),
        format!("shop|{pod}|my-app|")
    );
    assert!(!host.identify("k8s.io/{OTHER}").is_named());
}

#[test]
fn host_work_is_named_after_its_unit() {
    for (path, unit) in [
        ("/", ""),
        ("kubepods.slice", ""),
        ("docker/buildkit/x7f3", ""),
        (r"system.slice/a\x2db.service/worker", "a-b.service"),
        (
            "user.slice/user-5.slice/user@5.service/app.slice/x.scope",
            "user@5.service/x.scope",
        ),
        (
            "machine.slice/libpod-conmon-{ID}.scope",
            "libpod-conmon-{ID}.scope",
        ),
    ] {
        let identity = Host::new().identify(path);
        assert!(identity.is_host() && identity.settled, "{path}");
        assert_eq!(
            (&identity.unit, &identity.cgroup),
            (&cgroup(unit), &cgroup(path))
        );
    }
}

#[test]
fn a_late_name_is_found_and_outlives_its_files() {
    let (host, path) = (Host::new(), "kubepods/pod{UID}/{ID}");
    let resolver = host.resolver(&[path]);
    let identify = || resolver.identify(&cgroup(path));
    assert_eq!(brief(&identify()), "||8d5f1c0e7a3b|");
    host.link("var/log/containers/web-0_shop_app-{ID}.log");
    eventually(|| identify().is_named());
    drop(host);
    assert_eq!(brief(&identify()), "shop|web-0|app|");
}

#[test]
fn a_missing_name_settles_on_the_id() {
    let host = Host::new();
    let resolver = host.resolver(&["docker/{ID}"]);
    eventually(|| resolver.identify(&cgroup("docker/{ID}")).settled);
    assert_eq!(resolver.identify(&cgroup("docker/{ID}")).name, ID.into());
}

#[test]
fn a_name_goes_with_the_last_cgroup_that_needs_it() {
    let (outer, inner) = ("docker/{ID}", "docker/{ID}/inner");
    let host = Host::new().with(DOCKER, docker_config("old"));
    let resolver = host.resolver(&[outer, inner, "docker/{OTHER}"]);
    let _host = host.with(DOCKER, docker_config("renamed"));
    resolver.listener()(&cgroup(outer));
    resolver.wait_for_due(PATIENCE);
    for path in [outer, outer, "docker/{OTHER}"] {
        resolver.forget(&cgroup(path));
    }
    assert_eq!(resolver.identify(&cgroup(inner)).name, "renamed".into());
    resolver.forget(&cgroup(inner));
    assert!(resolver.is_empty());
}

#[test]
fn five_thousand_containers_get_their_own_names() {
    let host = Host::new();
    let path = |n: usize| format!("kubepods/pod{n:032x}/{n:064x}");
    for n in 0..5000 {
        host.link(&format!("var/log/containers/p{n}_ns_c{n}-{n:064x}.log"));
    }
    let paths: Vec<_> = (0..5000).map(path).collect();
    let resolver = host.resolver(&paths.iter().map(String::as_str).collect::<Vec<_>>());
    for (n, path) in paths.iter().enumerate() {
        assert_eq!(
            brief(&resolver.identify(&cgroup(path))),
            format!("ns|p{n}|c{n}|")
        );
        resolver.forget(&cgroup(path));
    }
    assert!(resolver.is_empty());
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: prop::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn every_path_is_owned_by_itself_or_an_ancestor(
        parts in prop::collection::vec(
            prop::sample::select(vec![ID, UID, "/", "/", ":", "é", "pod", "-pod", ".slice", ".scope", "crio-", "lxc", ".", r"\x2"]),
            0..40,
        ),
    ) {
        let path = parts.concat();
        let nothing = |_: &_| super::identity::Finding { names: None, settled: true };
        let identity = Identity::of(&path.as_str().into(), nothing);
        let below = path.strip_prefix(&*identity.cgroup.text()).unwrap();
        prop_assert!(below.is_empty() || (identity.is_container() && below.starts_with('/')));
    }
}
