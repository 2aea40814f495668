//! Prints the instructions per cycle of each container for one second. Run it as root.
//!
//! The argument is a pattern for the cgroups; by default, those named after a container id. Without
//! hardware counters it prints CPU time alone.

use std::time::Duration;

use ktally::{Count, Session, Subject};

fn main() -> ktally::Result<()> {
    let pattern = std::env::args().nth(1);
    let mut session = Session::builder()
        .events("cpu-clock,cycles,instructions")
        .cgroups_matching([pattern.as_deref().unwrap_or(r"[0-9a-f]\{64\}[^/]*$"), "^$"])
        .open()?;
    session.enable()?;
    std::thread::sleep(Duration::from_secs(1));
    session.disable()?;
    let snapshot = session.snapshot()?;

    println!("{:>10} {:>6}  cgroup", "CPU ms", "IPC");
    for row in &snapshot.rows {
        let Subject::Cgroup(path) = &row.subject else {
            continue;
        };
        let value = |event: usize| {
            row.counts[event]
                .filter(Count::was_counted)
                .map(|c| c.value as f64)
        };
        let ipc = match (value(1), value(2)) {
            (Some(cycles), Some(instructions)) if cycles > 0.0 => {
                format!("{:.2}", instructions / cycles)
            }
            _ => "-".to_owned(),
        };
        println!("{:>10.1} {ipc:>6}  {path}", value(0).unwrap_or(0.0) / 1e6);
    }
    for (_, count, meaning) in snapshot.losses.each().filter(|(_, count, _)| *count > 0) {
        eprintln!("{count} {meaning}");
    }
    Ok(())
}
