//! Counting while one closure runs.

use std::hint::black_box;
use std::panic::{self, AssertUnwindSafe};

use super::Session;
use crate::model::error::Result;
use crate::model::snapshot::Snapshot;

impl Session {
    /// Runs `region`, and returns its result together with what was counted while it ran.
    ///
    /// The session is left enabled or disabled as it was, even if `region` panics. The counts include
    /// a part of the two system calls that start and stop each counter; measure an empty closure to
    /// see how much that is.
    ///
    /// ```no_run
    /// let builder = ktally::Session::builder().events("instructions,page-faults");
    /// let mut session = builder.this_thread().open()?;
    /// let (buffer, counted) = session.measure(|| vec![1_u8; 1 << 20])?;
    /// match counted.count("instructions") {
    ///     Some(count) => println!("{} instructions for {} bytes", count.value, buffer.len()),
    ///     None => println!("this machine cannot count instructions"),
    /// }
    /// # Ok::<(), ktally::Error>(())
    /// ```
    pub fn measure<T>(&mut self, region: impl FnOnce() -> T) -> Result<(T, Snapshot)> {
        let was_enabled = self.is_enabled();
        let before = self.snapshot()?;
        self.enable()?;
        // `black_box` keeps the compiler from moving the work out of the counted time.
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| black_box(black_box(region)())));
        let restored = if was_enabled { Ok(()) } else { self.disable() };
        let result = outcome.unwrap_or_else(|panic| panic::resume_unwind(panic));
        restored?;
        Ok((result, self.snapshot()?.minus(&before)))
    }
}
