//! `ktally top`, in batch mode and in a terminal.

use std::fs;

use rustix::process::{Pid, Signal, kill_process};

use super::tmux::Tmux;
use super::{NEEDS, Node};
use crate::support::process::ktally;
use crate::support::{GETPPID, Need, Process, Suite, machine};

pub fn register(suite: &mut Suite) {
    suite.test(&NEEDS, batch_totals_are_exact);
    suite.test(&NEEDS, bad_flags_are_refused);
    let needs = [Need::Bpf, Need::Cgroups, Need::Tmux];
    suite.test(&needs, keys_and_resizing_work);
    suite.test(&needs, the_terminal_is_always_given_back);
}

fn next_table(top: &mut Process) -> Vec<String> {
    std::iter::repeat_with(|| top.line())
        .take_while(|line| !line.is_empty())
        .collect()
}

fn batch_totals_are_exact() {
    let node = Node::new();
    let web = node.container("shop/web/app");
    let options = format!(
        "top -b -I 100 --cumulative --namespace shop -e {GETPPID} --metric twice=2*{} {}",
        GETPPID.replace(':', r"\\:"),
        node.flag()
    );
    let mut top = Process::start(&ktally(&options));
    assert!(next_table(&mut top)[1].ends_with("twice  CONTAINER"));

    for (cgroup, calls) in [
        (&web, 50),
        (&node.container("shop/job/run"), 7),
        (&node.container("shop/job/run"), 600),
    ] {
        drop(Process::worker(&format!(
            "join {cgroup} calls {calls} join {}",
            *node.cgroups
        )));
        if calls != 50 {
            fs::remove_dir(cgroup.path()).unwrap();
        }
    }
    let has = |table: &[String], end: &str| {
        let squeezed = |line: &String| line.split_whitespace().collect::<Vec<_>>().join(" ");
        table.iter().any(|line| squeezed(line).ends_with(end))
    };
    let mut table = Vec::new();
    let is_complete = crate::support::process::eventually(|| {
        table = next_table(&mut top);
        has(&table, " 607 1214.00 shop/job/run (done)")
    });
    assert!(
        is_complete && has(&table, " 50 100.00 shop/web/app"),
        "{table:#?}"
    );
    assert!(has(&table, "(host)") && has(&table, "(idle)"), "{table:#?}");
    assert!(top.stderr().matches("no hardware counters").count() <= 1);
}

fn bad_flags_are_refused() {
    for (options, words) in [
        ("--sort speed", "one of: cpu, limit"),
        ("-e duration_time", "cannot be counted per cgroup"),
        ("--host-root /nonexistent", "--host-root \"/nonexistent\""),
        ("-I 50 -n 1 --pod nobody", "nothing matched --pod 'nobody'"),
    ] {
        let output = Process::start(&ktally(&format!("top {options}"))).finish();
        assert!(
            output.status == 1 && output.stderr.contains(words),
            "{output:?}"
        );
    }
}

fn start_top(tmux: &Tmux, options: &str) {
    let command = format!("{} top -I 100 {options}", ktally("")[0]);
    tmux.press(&[&command, "Enter"]);
    tmux.wait_for("q quit");
}

fn keys_and_resizing_work() {
    let (node, tmux) = (Node::new(), Tmux::start());
    let (web, job) = (
        node.container("shop/web/app"),
        node.container("ci/build/cc"),
    );
    start_top(&tmux, &format!("--namespace shop,ci {}", node.flag()));
    let _worker = Process::worker(&format!("join {job} spin 20 join {web} spin 20"));
    fs::remove_dir(job.path()).unwrap();
    tmux.wait_for("ci/build/cc (done)");

    let header_ends_at = |width: usize| {
        move |screen: &str| {
            let header = screen.lines().nth(1).unwrap_or_default();
            header.chars().count() == width
                && header.contains("CPU%")
                && screen.contains("shop/web/app")
        }
    };
    for width in [80, 132, 44, 80] {
        tmux.run(&["resize-window", "-x", &width.to_string(), "-y", "24"]);
        tmux.wait_until(header_ends_at(width));
    }

    tmux.press(&["/", "WEB", "Enter"]);
    tmux.wait_until(|screen| screen.contains("filter: WEB") && !screen.contains("ci/build"));
    tmux.press(&["t"]);
    tmux.wait_until(|screen| screen.contains("▾ shop") && screen.contains("      app"));
    tmux.press(&["<", "Home", "Left"]);
    tmux.wait_until(|screen| screen.contains("▸ shop") && !screen.contains("      app"));
    tmux.press(&["c", "p"]);
    tmux.wait_until(|screen| screen.contains("PAUSED") && screen.contains("CPUsec"));
    tmux.press(&["?"]);
    tmux.wait_for("THR%   the share");
    tmux.press(&["x", "q"]);
    tmux.wait_for("ready>");
}

fn the_terminal_is_always_given_back() {
    let (node, tmux) = (Node::new(), Tmux::start());
    let shell = tmux.ask("pane_pid");
    let modes = || {
        let terminal = fs::File::open(tmux.ask("pane_tty")).unwrap();
        let modes = rustix::termios::tcgetattr(terminal).unwrap();
        (
            modes.output_modes,
            tmux.ask("alternate_on"),
            tmux.ask("cursor_flag"),
        )
    };
    let before = modes();
    let assert_given_back = || {
        tmux.wait_until(|screen| screen.trim_end().ends_with("ready>"));
        assert_eq!(modes(), before);
    };
    for signal in [Signal::TERM, Signal::INT, Signal::HUP, Signal::USR1] {
        start_top(&tmux, &node.flag());
        assert_ne!(modes(), before);
        // The terminal's foreground process group is the eighth field.
        let stat = machine::read(format!("/proc/{shell}/stat"));
        let top = stat.split(' ').nth(7).unwrap().parse().unwrap();
        kill_process(Pid::from_raw(top).unwrap(), signal).unwrap();
        assert_given_back();
    }
    start_top(&tmux, &node.flag());
    tmux.press(&["C-z"]);
    assert_given_back();
    tmux.press(&["fg", "Enter"]);
    tmux.wait_for("q quit");
    tmux.press(&["C-c"]);
    assert_given_back();
}
