//! What the command inherits.

use super::script;
use super::signals::signal_set;
use crate::support::{Backend, Need, Scratch, Suite};

pub fn register(suite: &mut Suite) {
    suite.test(&[], the_command_has_clean_signals);
    suite.on_both(
        &[Need::Cgroups],
        the_command_has_our_callers_descriptors_and_limits,
    );
    suite.test(&[], options_end_at_the_command_and_its_words_are_kept);
}

fn the_command_has_clean_signals() {
    let status =
        script("trap '' INT QUIT TERM PIPE CHLD; exec $K stat cat /proc/self/status").stdout;
    assert_eq!(signal_set(&status, "SigBlk:"), 0);
    let ours = [
        libc::SIGINT,
        libc::SIGQUIT,
        libc::SIGTERM,
        libc::SIGPIPE,
        libc::SIGCHLD,
    ];
    assert!(
        ours.iter()
            .all(|signal| signal_set(&status, "SigIgn:") >> (signal - 1) & 1 == 0),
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
