//! Machines, jobs, sandboxed pods, and the workloads that they belong to.

use super::*;

/// `CONTAINER|UNIT|WORKLOAD`
fn titles(identity: &Identity) -> String {
    let (container, unit) = (&identity.container, &identity.unit);
    format!("{container}|{unit}|{}", identity.workload)
}

#[test]
#[rustfmt::skip]
fn machines_have_names_and_units_of_their_own() {
    let host = Host::new().with_text("etc/pve/lxc/101.conf", "arch: amd64\nhostname: mail\n");
    for (path, inside, machine) in [
        ("lxc.payload.web", "", "lxc/web"),
        ("lxc.payload.shop_web-1", "", "lxc/shop_web-1"),
        ("lxc.payload/web", "", "lxc/web"),
        ("lxc/web", "", "lxc/web"),
        ("lxc/101", "/ns", "lxc/101-mail"),
        ("lxc/102", "/ns", "lxc/102"),
        (r"machine.slice/machine-lxc\x2d969\x2dweb.scope", "/libvirt", "lxc/web"),
        ("machine/lxc-969-web.libvirt-lxc", "", "lxc/web"),
        ("machine.slice/systemd-nspawn@my-db.service", "/payload", "machine/my-db"),
        (r"machine.slice/machine-my\x2ddb.scope", "/payload", "machine/my-db"),
        ("machine.slice/db.scope", "/payload", "machine/db"),
        ("machine.slice/container@db.service", "/payload", "machine/db"),
        ("lxc.payload.web/machine.slice/db.scope", "/payload", "lxc/web/machine/db"),
    ] {
        assert_eq!(titles(&host.identify(path)), format!("{machine}||{machine}"));
        let inner = host.identify(&format!("{path}{inside}/system.slice/nginx.service/a"));
        assert_eq!(titles(&inner), format!("{machine}|{machine}/nginx.service|{machine}"));
        assert_eq!((inner.kind, &inner.machine), (Kind::Machine, &machine.into()));
        assert!(inner.cgroup == cgroup(path) && inner.settled && inner.is_named());
    }
}

#[test]
#[rustfmt::skip]
fn virtual_machines_and_jobs_are_named() {
    use Kind::{Job, VirtualMachine as Vm};
    let host = Host::new()
        .with_text("etc/pve/qemu-server/100.conf", "cores: 2\nname: db\n\n[old]\nname: was\n")
        .with_text("etc/pve/qemu-server/200.conf", "cores: 2\n[old]\nname: was\n");
    let step = "buildkit/k3v9x0q1m7c2||buildkit";
    for (path, kind, expected) in [
        (r"machine.slice/machine-qemu\x2d12\x2dwin\x2d11.scope", Vm, "vm/win-11||vm/win-11"),
        (r"machine.slice/machine-prod.slice/machine-qemu\x2d1\x2d7.scope", Vm, "vm/7||vm/7"),
        ("machine/qemu-1-db.libvirt-qemu", Vm, "vm/db||vm/db"),
        ("qemu.slice/100.scope", Vm, "vm/100-db||vm/100-db"),
        ("qemu.slice/200.scope", Vm, "vm/200||vm/200"),
        ("firecracker/fn-7", Vm, "vm/fn-7||vm/fn-7"),
        ("machine.slice/systemd-vmspawn@db.service", Vm, "vm/db||vm/db"),
        ("system.slice/slurmstepd.scope/job_47", Job, "slurm/47||slurm/47"),
        ("system.slice/n1_slurmstepd.scope/job_47", Job, "slurm/47||slurm/47"),
        ("system.slice/slurmstepd.scope/s5K1KKYAYG5D00", Job, "slurm/s5K1KKYAYG5D00||slurm/s5K1KKYAYG5D00"),
        ("slurm_n1/uid_1000/job_47", Job, "slurm/47||slurm/47"),
        ("lxc.payload.n1/system.slice/slurmstepd.scope/job_47", Job, "lxc/n1/slurm/47||lxc/n1/slurm/47"),
        ("nomad.slice/share.slice/{UID}.api.v2.scope", Job, "nomad/api.v2-0f6d2c1e||nomad/api.v2"),
        ("nomad.slice/{UID}.api.scope", Job, "nomad/api-0f6d2c1e||nomad/api"),
        ("nomad/{UID}.api", Job, "nomad/api-0f6d2c1e||nomad/api"),
        ("docker/buildkit/k3v9x0q1m7c2z8w4n6b5t1y0u", Job, step),
        ("buildkit/k3v9x0q1m7c2z8w4n6b5t1y0u", Job, step),
        ("system.slice/system.slice:docker:k3v9x0q1m7c2z8w4n6b5t1y0u", Job, step),
        ("system.slice/buildkit-k3v9x0q1m7c2z8w4n6b5t1y0u.scope", Job, step),
    ] {
        for below in ["", "/libvirt/vcpu0", "/lxc.payload.other"] {
            let identity = host.identify(&format!("{path}{below}"));
            assert_eq!((identity.kind, &*titles(&identity)), (kind, expected));
            assert_eq!(identity.cgroup, cgroup(path));
        }
    }
}

#[test]
fn what_surrounds_workloads_is_the_hosts() {
    for (path, unit) in [
        ("lxc.monitor.web", ""),
        ("lxc.monitor/101", ""),
        ("qemu.slice", ""),
        ("machine.slice/machine-libpod_pod_{ID}.slice", ""),
        ("system.slice/slurmstepd.scope/system", "slurmstepd.scope"),
        ("system.slice/nginx.service", "nginx.service"),
        ("box/system.slice/nginx.service", "box/nginx.service"),
    ] {
        let identity = Host::new().identify(path);
        assert_eq!(titles(&identity), format!("|{unit}|{unit}"), "{path}");
        assert!(identity.is_host() && identity.kind == Kind::Host);
    }
}

#[test]
fn a_container_keeps_what_it_starts_and_a_machine_its_unknown_containers() {
    let host = Host::new().with(DOCKER, docker_config("builder"));
    for inner in ["buildkit/k3v9x0q1m7c2z8w4n6b5t1y0u", "lxc.payload.web"] {
        let identity = host.identify(&format!("docker/{ID}/{inner}"));
        assert_eq!(titles(&identity), "builder||builder");
    }
    let identity = host.identify("lxc.payload.web/docker/{OTHER}");
    assert_eq!(titles(&identity), "lxc/web||lxc/web");
}

#[test]
fn replicas_share_a_workload() {
    let compose = json!({"com.docker.compose.project": "shop", "com.docker.compose.service": "db"});
    for (labels, workload) in [
        (compose, "shop/db"),
        (json!({"com.docker.swarm.service.name": "s_db"}), "s_db"),
        (json!({"com.hashicorp.nomad.alloc_id": UID}), "nomad/db"),
        (json!({}), "db-{UID}"),
    ] {
        let config = json!({"Name": "/db-{UID}", "Config": {"Labels": labels}});
        let identity = Host::new().with(DOCKER, config).identify("docker/{ID}");
        assert_eq!(identity.workload, cgroup(workload));
    }
    for (pod, uid, workload) in [
        ("web-5d78c9869d-x2lqp", UID, "shop/web"),
        ("etcd-node-1", &UID.replace('-', ""), "shop/etcd-node-1"),
    ] {
        let host = Host::new();
        host.link(&format!("var/log/containers/{pod}_shop_app-{ID}.log"));
        let identity = host.identify(&format!("kubepods/pod{uid}/{ID}"));
        assert_eq!(identity.workload, workload.into());
    }
}

/// Only the links are there, as in the DaemonSet's pod, and their containers have no cgroups.
#[test]
fn a_sandboxed_pod_is_named_by_where_its_links_point() {
    let host = Host::new();
    host.link_container("app", ID);
    let gvisor = host.identify("kubepods.slice/kubepods-pod{U_D}.slice");
    assert_eq!(brief(&gvisor), "shop|web-0||");
    assert_eq!(
        (gvisor.kind, &gvisor.workload),
        (Kind::Pod, &"shop/web".into())
    );
    for sandbox in [
        "kubepods/pod{UID}/kata_{OTHER}",
        "kubepods-pod{U_D}.slice:cri-containerd:{OTHER}",
    ] {
        let kata = ["kata_overhead/{OTHER}", sandbox];
        let resolver = host.resolver(&kata);
        for path in kata {
            eventually(|| brief(&resolver.identify(&cgroup(path))) == "shop|web-0|POD|");
        }
        kata.iter().for_each(|path| resolver.forget(&cgroup(path)));
        assert!(resolver.is_empty());
    }
}

#[test]
fn a_container_that_awaits_its_link_is_not_taken_for_the_sandbox() {
    let late = "3".repeat(64);
    let paths = [OTHER, ID, &late].map(|id| format!("kubepods/pod{UID}/{id}"));
    let [pause, app, sidecar] = paths.each_ref().map(String::as_str);
    let host = Host::new();
    let resolver = host.resolver(&[pause, app]);
    let name = |path| resolver.identify(&cgroup(path)).container.to_string();
    assert_eq!([name(pause), name(app)], ["111111111111", "8d5f1c0e7a3b"]);
    host.link_container("app", ID);
    eventually(|| [name(pause), name(app)] == ["POD", "app"]);
    resolver.listener()(&cgroup(sidecar));
    resolver.wait_for_due(PATIENCE);
    assert_eq!([name(pause), name(sidecar)], ["POD", "333333333333"]);
    host.link_container("sidecar", &late);
    eventually(|| name(sidecar) == "sidecar");
}
