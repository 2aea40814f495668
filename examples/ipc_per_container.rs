//! Prints the CPU time and the instructions per cycle of each container for one second. Run it as
//! root. Without hardware counters it prints CPU time alone.

use std::time::Duration;

use ktally::{By, Monitor};

fn main() -> ktally::Result<()> {
    let mut monitor = Monitor::builder()
        .define_metric("ipc", "instructions / cycles")
        .open()?;
    std::thread::sleep(Duration::from_secs(1));
    let frame = monitor.frame()?;

    println!("{:>10} {:>6}  container", "CPU ms", "IPC");
    for (container, usage) in frame.groups(By::Container) {
        let milliseconds = usage.cpu_time.as_secs_f64() * 1e3;
        let ipc = monitor.metric("ipc", &usage, frame.length);
        let ipc = ipc.map_or("-".to_owned(), |ipc| format!("{ipc:.2}"));
        println!("{milliseconds:>10.1} {ipc:>6}  {container}");
    }
    frame
        .warnings
        .iter()
        .for_each(|warning| eprintln!("{warning}"));
    frame.losses.iter().for_each(|loss| eprintln!("{loss}"));
    Ok(())
}
