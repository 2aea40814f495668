//! `ktally top`, in batch mode and in a terminal.

use std::fs;

use rustix::process::{Pid, Signal, kill_process};

use super::tmux::Tmux;
use super::{NEEDS, Node};
use crate::support::process::{eventually, ktally};
use crate::support::{GETPPID, Need, Process, Suite, machine};

pub fn register(suite: &mut Suite) {
    suite.test(&NEEDS, batch_totals_are_exact);
    suite.test(&NEEDS, bad_flags_are_refused);
    suite.test(&NEEDS, only_the_chosen_cpus_count);
    suite.test(&NEEDS, sigterm_ends_it_while_the_terminal_takes_nothing);
    let needs = [Need::Bpf, Need::Cgroups, Need::Tmux];
    suite.test(&needs, keys_and_resizing_work);
    suite.test(&needs, the_terminal_is_always_given_back);
    suite.test(&needs, it_ends_with_its_terminal_even_under_nohup);
}

pub fn next_table(top: &mut Process) -> Vec<String> {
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
    let is_complete = eventually(|| {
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
        ("--host-root /nonexistent", "point --host-root at"),
        ("-I 50 -n 1 --pod nobody", "nothing matched --pod 'nobody'"),
    ] {
        let output = Process::start(&ktally(&format!("top {options}"))).finish();
        assert!(
            output.status == 1 && output.stderr.contains(words),
            "{output:?}"
        );
    }
}

fn only_the_chosen_cpus_count() {
    let cpu = machine::cpus().pop().unwrap();
    let mut top = Process::start(&ktally(&format!("top -I 500 -C {cpu}")));
    let table = next_table(&mut top);
    assert!(table[0].contains(" 1 CPU, "), "{table:#?}");
    let output = Process::start(&ktally("top -C 8191")).finish();
    assert!(
        output.stderr.contains("none of these CPUs is online"),
        "{output:?}"
    );
}

fn sigterm_ends_it_while_the_terminal_takes_nothing() {
    let terminal = crate::support::terminal::Terminal::open();
    let (name, is_raw) = (&terminal.path, || terminal.is_raw());
    terminal.stop_output();
    let script = format!(
        "TERM=xterm exec {} top -I 50 <{name} >{name}",
        ktally("")[0]
    );
    let top = Process::start(&["sh".into(), "-c".into(), script]);
    assert!(eventually(is_raw), "{}", top.stderr());
    top.signal(Signal::TERM);
    assert_eq!(top.finish().status, 143);
    assert!(!is_raw());
}

pub fn start_top(tmux: &Tmux, options: &str) {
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
    // Some of these would leave a core file.
    tmux.press(&["ulimit -c 0", "Enter"]);
    // If the next command were typed ahead, this prompt would pass for the one after it.
    tmux.wait_until(|screen| screen.matches("ready>").count() == 2);
    for signal in [
        Signal::TERM,
        Signal::INT,
        Signal::HUP,
        Signal::ABORT,
        Signal::XCPU,
    ] {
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

fn it_ends_with_its_terminal_even_under_nohup() {
    let (node, tmux) = (Node::new(), Tmux::start());
    // In a cgroup of its own, which shows when it has gone and is emptied if it stays.
    let cgroup = node.cgroups.child("top");
    let members = cgroup.path().join("cgroup.procs");
    let (program, file) = (&ktally("")[0], members.display());
    let command = format!("trap '' HUP; echo $$ >{file}; exec {program} top -I 86400000");
    tmux.press(&[&command, "Enter"]);
    tmux.wait_for("q quit");
    drop(tmux);
    assert!(eventually(|| machine::read(&members).is_empty()));
}
