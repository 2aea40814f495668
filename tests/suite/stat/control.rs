//! `--control`.

use super::{column, script, table};
use crate::support::{Backend, GETPPID, Need, Scope, Suite, Target};

pub fn register(suite: &mut Suite) {
    suite.on_both(&[], every_command_gets_perfs_answer_over_descriptors);
    suite.test(&[], counting_goes_on_after_the_other_side_hangs_up);
    suite.in_scopes(&Scope::ALL, &[], each_switch_ends_a_line);
    suite.in_scopes(&Scope::ALL, &[], one_event_is_switched_by_its_name);
    suite.on_both(&[Need::Root], a_group_is_switched_whole);
    suite.on_both(&[], switches_use_up_no_interval_and_the_heading_repeats);
}

fn every_command_gets_perfs_answer_over_descriptors(backend: Backend) {
    let output = script(&format!(
        "mkfifo ctl ack; exec 7<>ctl 8<>ack
        printf 'snapshot\\nnonsense\\nping\\nstop\\nevlist -v\\nenablex\\ndisable\\0enable\\ndisable cs:u\\nenable nope\\n' >&7
        $K stat {} -e cs:u,faults:u -o /dev/null --control fd:7,8 dd bs=1 count=40 if=ack of=acks status=none
        printf end >&8; cat acks; dd bs=99 count=1 status=none <&8",
        backend.flag()
    ));
    assert_eq!(output.stdout, "ack\n\0".repeat(8) + "end", "{output:?}");
    let said = [
        "cs:u",
        "faults:u",
        "failed: wrong command",
        "Events disabled",
        "Events enabled",
        "Event cs:u disabled",
        "failed: can't find 'nope' event",
    ];
    assert!(output.stderr.lines().eq(said), "{output:?}");
}

fn counting_goes_on_after_the_other_side_hangs_up() {
    let output = script("echo ping | $K stat -x, -e task-clock --control fd:0 $W spin 100");
    assert!(
        column(&output.stderr, 0)[0].parse::<f64>().unwrap() >= 90.0,
        "{output:?}"
    );
}

fn each_switch_ends_a_line(target: &Target) {
    let mut running = target.calls().with("-I 3600000").workload("obey").start();
    for (calls, command) in [
        (1, "disable"),
        (20, "enable"),
        (300, "disable"),
        (4000, "enable"),
    ] {
        running.process.run(&format!("calls {calls}"));
        running.control(command);
    }
    running.process.run("calls 5");
    let report = running.leave();
    assert_eq!(
        column(&report.text, 1),
        ["1", "<not counted>", "300", "<not counted>", "5"],
        "{report}"
    );
}

fn one_event_is_switched_by_its_name(target: &Target) {
    let stat = target.calls().with("-e faults -D -1 -I 3600000 --summary");
    let mut running = stat.workload("obey").start();
    let (enable, disable) = (format!("enable {GETPPID}"), format!("disable {GETPPID}"));
    for (calls, command) in [
        (1, &*enable),
        (20, "enable faults"),
        (300, &disable),
        (4000, "enable"),
    ] {
        running.process.run(&format!("calls {calls}"));
        running.control(command);
    }
    running.process.run("calls 5");
    let report = running.leave();
    let values = |event| {
        report
            .rows
            .iter()
            .filter(move |row| row.event == event)
            .map(|row| row.value.as_str())
    };
    assert!(
        values(GETPPID).eq(["<not counted>", "20", "300", "<not counted>", "5", "325"]),
        "{report}"
    );
    let counted = values("faults").map(|value| value != "<not counted>");
    assert!(
        counted.eq([false, false, true, true, true, true]),
        "{report}"
    );
}

fn a_group_is_switched_whole(backend: Backend) {
    let options = format!("{} -e {{cs,{GETPPID}}},{GETPPID}", backend.flag());
    let mut running = crate::support::Stat::new(&options).workload("obey").start();
    running.process.run("calls 1");
    running.control("disable cs");
    running.process.run("calls 20");
    assert_eq!(column(&running.leave().text, 0)[1..], ["1", "21"]);
}

fn switches_use_up_no_interval_and_the_heading_repeats(backend: Backend) {
    // The commands wait in the pipe, and the workload ends once all have been acknowledged.
    let run = |options: &str| {
        script(&format!(
            "mkfifo ctl ack; exec 7<>ctl 8<>ack
            for i in $(seq 14); do printf 'disable\\nenable\\n'; done >&7
            $K stat {} -e cs -I 3600000 --interval-count 1 --log-fd 1 {options} --control fifo:ctl,ack \\
                dd bs=1 count=140 if=ack of=/dev/null status=none",
            backend.flag()
        ))
        .stdout
    };
    assert_eq!(table(&run("-x,")).len(), 29);
    let text = run("");
    assert_eq!(text.matches("counts unit events").count(), 2, "{text}");
}
