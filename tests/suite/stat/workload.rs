//! How ktally and the command start, and what the command inherits.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use rustix::fs::{XattrFlags, setxattr};

use super::{column, hex_field, script};
use crate::support::{Backend, GETPPID, Need, Process, Scratch, Stat, Suite, retry};

pub fn register(suite: &mut Suite) {
    suite.test(&[], the_command_has_clean_signals);
    suite.on_both(
        &[Need::Cgroups],
        the_command_has_our_callers_descriptors_and_limits,
    );
    suite.test(&[Need::Root], file_capabilities_stay_with_ktally);
    suite.test(&[], options_end_at_the_command_and_its_words_are_kept);
    suite.test(&[], the_command_is_found_as_execvp_finds_it);
    suite.test(&[], closed_standard_streams_stay_out_of_the_output_file);
    suite.test(&[Need::Root], a_command_starts_in_a_new_time_namespace);
    suite.on_both(&[Need::Root], counting_needs_no_room_in_files);
    suite.test(&[Need::Root], counters_leave_the_command_room_to_start);
}

fn the_command_has_clean_signals() {
    let status =
        script("trap '' INT QUIT TERM PIPE CHLD; exec $K stat cat /proc/self/status").stdout;
    assert_eq!(hex_field(&status, "SigBlk:"), 0);
    let ours = [
        libc::SIGINT,
        libc::SIGQUIT,
        libc::SIGTERM,
        libc::SIGPIPE,
        libc::SIGCHLD,
    ];
    assert!(
        ours.iter()
            .all(|signal| hex_field(&status, "SigIgn:") >> (signal - 1) & 1 == 0),
        "{status}"
    );
}

fn the_command_has_our_callers_descriptors_and_limits(backend: Backend) {
    let top = Scratch::new();
    for number in 0..20 {
        top.child(&number.to_string());
    }
    // Descriptors for these cgroups do not fit under the limit.
    let output = script(&format!(
        "mkfifo ctl; ulimit -S -n 40; show='ulimit -n; ls /proc/self/fd'; sh -c \"$show\" >expected
        $K stat {} -e cs,faults --for-each-cgroup '^{}/' -o counts --control fifo:ctl --post \"($show) >post\" sh -c \"$show\" >seen &&
        cmp expected seen && cmp expected post",
        backend.flag(),
        top.name
    ));
    assert_eq!(output.status, 0, "{output:?}");
}

fn options_end_at_the_command_and_its_words_are_kept() {
    let output = script(
        r#"$K stat -n printf '%s|' -e --help -- '' "$(printf '\377')" | od -An -c | tr -d ' \n'"#,
    );
    assert_eq!(output.stdout, "-e|--help|--||377|");
    assert!(
        output
            .stderr
            .contains(r"for 'printf %s| -e --help --  \xff':"),
        "{output:?}"
    );
}

fn the_command_is_found_as_execvp_finds_it() {
    let run = |environment: &str| {
        script(&format!(
            r#"mkdir a b c c/job; echo 'echo "$0" "$@"' >job; cp job a; cp job b; chmod +x job b/job
            env {environment} $K stat -n -o counts job 'x y'"#
        ))
    };
    // None of the scripts has a `#!` line.
    for (path, found) in [
        ("none:job:a:c:b", "b/job"),
        (":b", "job"),
        ("a:", "job"),
        ("", "job"),
    ] {
        let output = run(&format!("PATH={path}"));
        assert_eq!(output.stdout, format!("{found} x y\n"), "{output:?}");
    }
    for (environment, cause) in [
        ("PATH=a:none", "Permission denied"),
        ("PATH=none", "No such file"),
        ("-u PATH", "No such file"),
    ] {
        let output = run(environment);
        assert!(output.stderr.contains(cause), "{environment}: {output:?}");
        assert_ne!(output.status, 0);
    }
    assert_eq!(script("env -u PATH $K stat -n sh -c 'exit 7'").status, 7);
}

fn closed_standard_streams_stay_out_of_the_output_file() {
    let output = script(
        "$K stat -x, -e faults -D 1 -o counts sh -c 'echo noise; echo noise >&2' <&- >&- 2>&-
        echo $?; grep -c faults counts; grep -c noise counts",
    );
    assert_eq!(output.stdout, "0\n1\n0\n");
}

fn a_command_starts_in_a_new_time_namespace() {
    let stat = Stat::calls(Backend::Descriptors).after("unshare time");
    stat.run("calls 313").assert_counts(&[313]);
}

fn counting_needs_no_room_in_files(backend: Backend) {
    let output = script(&format!(
        "(ulimit -f 0; $K stat {} -x, -e {GETPPID} $W calls 313) 2>&1 | cat",
        backend.flag()
    ));
    retry::abandon_if_disturbed(&output.stdout);
    assert_eq!(column(&output.stdout, 0), ["313"], "{output:?}");
}

fn counters_leave_the_command_room_to_start() {
    let [few, many] = [20, 100].map(|threads| {
        Process::worker(&format!(
            "repeat {threads} {{ thread {{ sleep 3600000 }} }}"
        ))
    });
    for (target, descriptors) in [
        (format!("-p {}", few.pid()), 20),
        (format!("-p {}", many.pid()), 100),
        ("-C 0".into(), 7),
    ] {
        let (lowest, highest) = (descriptors + 4, descriptors + 16);
        let output = script(&format!(
            "for limit in $(seq {lowest} {highest}); do
                (ulimit -S -n $limit; $K stat -e faults {target} true) || exit
            done"
        ));
        assert_eq!(output.status, 0, "{target}: {output:?}");
    }
}

fn file_capabilities_stay_with_ktally() {
    let dir = tempfile::tempdir().unwrap();
    fs::set_permissions(&dir, Permissions::from_mode(0o755)).unwrap();
    let copy = dir.path().join("ktally");
    // Copied here, the file could still be open in another test's fork, and so not executable.
    script(&format!("cp $K {}", copy.display()));
    // Version 2, effective; then the permitted and inheritable sets: CAP_PERFMON and CAP_BPF.
    let capabilities = [0x0200_0001u32, 0, 0, 0xc0, 0]
        .map(u32::to_le_bytes)
        .concat();
    setxattr(
        &copy,
        "security.capability",
        &capabilities,
        XattrFlags::empty(),
    )
    .unwrap();
    let output = script(&format!(
        "$W user 65534 0 command {} stat -n sh -c 'cat /proc/$PPID/status >&2; cat /proc/$$/status'",
        copy.display()
    ));
    assert_eq!(hex_field(&output.stderr, "CapEff:"), 0xc0 << 32);
    for set in ["CapInh:", "CapPrm:", "CapEff:", "CapAmb:"] {
        assert_eq!(hex_field(&output.stdout, set), 0, "{set}");
    }
}
