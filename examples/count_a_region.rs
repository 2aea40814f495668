//! Counts one region of this program's own code. It needs no privileges.

use ktally::Session;

fn main() -> ktally::Result<()> {
    let mut session = Session::builder()
        .events("task-clock,page-faults,instructions")
        .this_thread()
        .open()?;

    let (_buffer, counted) = session.measure(|| vec![1_u8; 16 << 20])?;

    for event in counted.events.iter() {
        match counted.count(&event.name) {
            Some(count) => println!(
                "{:>14.2} {:4} {}",
                count.value as f64 * event.scale,
                event.unit,
                event.name
            ),
            None => println!("{:>19} {}", "no count", event.name),
        }
    }
    Ok(())
}
