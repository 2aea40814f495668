//! Counts one region of this program's own code. It needs no privileges.

use std::hint::black_box;

use ktally::Session;

fn main() -> ktally::Result<()> {
    let mut session = Session::builder()
        .events("task-clock,page-faults,instructions")
        .this_thread()
        .open()?;

    session.enable()?;
    black_box(vec![1_u8; 16 << 20]);
    session.disable()?;

    let snapshot = session.snapshot()?;
    for (event, count) in snapshot.events.iter().zip(&snapshot.rows[0].counts) {
        match count.filter(|_| event.supported) {
            Some(count) => println!(
                "{:>14.2} {:4} {}",
                count.value as f64 * event.scale,
                event.unit,
                event.name
            ),
            None => println!("{:>19} {}", "not supported", event.name),
        }
    }
    Ok(())
}
