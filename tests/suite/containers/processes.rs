//! `--by process` and `--by command` in each subcommand, and the order of `--per-thread`.

use serde_json::Value;

use super::tmux::Tmux;
use super::top::{next_table, start_top};
use super::{NEEDS, Node};
use crate::support::process::{eventually, ktally};
use crate::support::{GETPPID, Need, Process, Stat, Suite};

pub fn register(suite: &mut Suite) {
    suite.test(&NEEDS, stat_has_fields_for_processes_and_commands);
    suite.test(&NEEDS, a_container_adds_up_past_the_limit);
    suite.test(&NEEDS, intervals_and_repeats_add_up);
    suite.test(&NEEDS, top_has_a_row_for_each_process);
    suite.test(&NEEDS, what_cannot_have_processes_says_so);
    suite.test(&NEEDS, threads_are_sorted_and_cut_off);
    let needs = [Need::Bpf, Need::Cgroups, Need::Tmux];
    suite.test(&needs, enter_opens_a_container_into_its_processes);
}

fn stat(node: &Node, options: &str) -> Stat {
    let flags = format!("-e {GETPPID} --sort {GETPPID} --pod web {}", node.flag());
    Stat::new(&format!("{flags} {options}"))
}

/// The calls in the rows of `shop/web/app`.
fn json(node: &Node, options: &str, steps: &str) -> Vec<(u64, Value)> {
    let report = stat(node, &format!("-j {options}")).run(steps);
    let lines = report.text.lines().filter(|line| line.starts_with('{'));
    let rows = lines.map(|line| serde_json::from_str::<Value>(line).unwrap());
    let calls = |row: &Value| row["counter-value"].as_str()?.parse::<f64>().ok();
    let own = rows.filter(|row| row["container"] == "shop/web/app");
    Vec::from_iter(own.map(|row| (calls(&row).unwrap_or(0.0) as u64, row)))
}

fn stat_has_fields_for_processes_and_commands() {
    let node = Node::new();
    let web = node.container("shop/web/app");
    // A process has exited at its last switch, which can come after its parent has reaped it.
    let steps = format!(
        "join {web} fork {{ name cc calls 30 }} fork {{ name cc calls 20 }} wait \
         unshare pid fork {{ name 'a,\"\x1b/b' calls 40 }} wait sleep 50"
    );
    let rows = json(&node, "--by process", &steps);
    let calls = Vec::from_iter(rows.iter().map(|(calls, _)| *calls));
    assert_eq!(calls[..3], [40, 30, 20], "{rows:#?}");
    let first = &rows[0].1;
    let (pid, inner) = (&first["pid"], &first["container-pid"]);
    assert!(first["exited"] == true && pid != inner, "{first}");
    assert_eq!(first["command"], r#"a,"\x1b/b"#);
    let label = format!(r#"shop/web/app/a,"\x1b/b[{pid}/{inner}] (exited)"#);
    assert_eq!(first["cgroup"], label);

    let report = stat(&node, "--by command --top 1").run(&steps);
    assert_eq!(report.sum(GETPPID, "shop/web/app/cc"), 50.0, "{report}");
    assert!(report.sum(GETPPID, "(other)") >= 40.0, "{report}");
}

fn a_container_adds_up_past_the_limit() {
    let node = Node::new();
    let web = node.container("shop/web/app");
    let steps = format!("join {web} repeat 300 {{ fork {{ calls 7 }} wait }}");
    for by in ["process", "command"] {
        let rows = json(&node, &format!("--by {by} --max-processes 64"), &steps);
        assert_eq!(rows.iter().map(|(calls, _)| calls).sum::<u64>(), 2100);
        let is_rest = |(calls, row): &(u64, Value)| *calls > 0 && row["command"].is_null();
        assert!(rows.iter().any(is_rest), "{rows:#?}");
    }
}

fn intervals_and_repeats_add_up() {
    let node = Node::new();
    let web = node.container("shop/web/app");
    let steps = format!("join {web} repeat 5 {{ fork {{ calls 4 sleep 30 calls 4 }} wait }}");
    for options in ["-I 20", "-r 2"] {
        let rows = json(&node, &format!("--by process {options}"), &steps);
        let sum: u64 = rows.iter().map(|(calls, _)| calls).sum();
        assert_eq!(sum, 40, "{options}: {rows:#?}");
    }
}

fn top_has_a_row_for_each_process() {
    let node = Node::new();
    let web = node.container("shop/web/app");
    let options = format!("top -I 100 --cumulative --by process --pod web -e {GETPPID}");
    let mut top = Process::start(&ktally(&format!("{options} {}", node.flag())));
    assert!(next_table(&mut top)[1].ends_with("  PROCESS"));
    let steps = format!("join {web} name boss calls 5 fork {{ name brief calls 77 }} wait");
    let worker = Process::worker(&steps);
    let boss = format!(" 5  shop/web/app/boss[{}]", worker.pid());
    let is_brief = |l: &String| l.contains(" 77  shop/web/app/brief[") && l.ends_with("] (exited)");
    let mut table = Vec::new();
    let is_complete = eventually(|| {
        table = next_table(&mut top);
        table.iter().any(is_brief) && table.iter().any(|line| line.ends_with(&boss))
    });
    assert!(is_complete, "{table:#?}");
}

fn what_cannot_have_processes_says_so() {
    for (options, words) in [
        ("stat --by process -A true", "leave out -A"),
        ("stat --by command --per-socket true", "leave out -A"),
        ("stat -a --per-thread --sort wait true", "use --by process"),
    ] {
        let output = Process::start(&ktally(options)).finish();
        let is_refused = output.status != 0 && output.stderr.contains(words);
        assert!(is_refused, "{output:?}");
    }
}

fn threads_are_sorted_and_cut_off() {
    let mut workers = ["few", "many", "some"].map(|name| Process::worker(&format!("name {name}")));
    let pids = workers.each_ref().map(|worker| worker.pid().to_string());
    let options = format!("--per-thread -e {GETPPID} --sort {GETPPID} --top 2");
    let runs = ["-a".into(), format!("-p {}", pids.join(","))]
        .map(|target| Stat::new(&format!("{options} {target}")).start());
    for (worker, calls) in workers.iter_mut().zip([100_000, 300_000, 200_000]) {
        worker.run(&format!("calls {calls}"));
    }
    let [all, chosen] = runs.map(|run| run.stop());
    let names = Vec::from_iter(chosen.rows.iter().map(|row| row.id.clone()));
    let expected = [format!("many-{}", pids[1]), format!("some-{}", pids[2])];
    assert_eq!(names, [&expected[0], &expected[1], "(other)"], "{chosen}");
    assert_eq!(chosen.counts(), [300_000, 200_000, 100_000]);
    // Other tests make calls too.
    let counts = all.counts();
    assert!(counts.len() == 3 && counts[0] >= counts[1], "{all}");
    assert!(counts[1] >= 200_000 && all.rows[2].id == "(other)", "{all}");
}

fn enter_opens_a_container_into_its_processes() {
    let (node, tmux) = (Node::new(), Tmux::start());
    let web = node.container("shop/web/app");
    let steps = format!("join {web} name boss thread {{ repeat 100000 {{ sleep 20 }} }}");
    let worker = Process::worker(&steps);
    start_top(&tmux, &format!("--pod web --sort name {}", node.flag()));
    tmux.run(&["resize-window", "-x", "140", "-y", "24"]);
    tmux.wait_for("shop/web/app");
    tmux.press(&["Home", "Enter"]);
    let boss = format!("boss[{}]", worker.pid());
    tmux.wait_until(|screen| {
        let parts = ["▾ shop/web/app", &format!("    {boss}"), "start again"];
        parts.iter().all(|part| screen.contains(part))
    });
    tmux.press(&["Enter"]);
    tmux.wait_until(|screen| screen.contains("shop/web/app") && !screen.contains(&boss));
    tmux.press(&["b"; 7]);
    tmux.wait_until(|screen| screen.contains("COMMAND") && screen.contains("app/boss "));
    tmux.press(&["b"]);
    tmux.wait_until(|screen| screen.contains("PROCESS") && screen.contains(&format!("app/{boss}")));
}
