//! Slow system calls, spread over a few CPUs.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{Builder, scope};

use crate::sys::thread::without_signals;

/// More would only wait for the same locks in the kernel.
const MOST_THREADS: usize = 8;

/// Gives the results in order. Jobs start in order too, so put the longest first. All threads have
/// ended when it returns, and where none can be started, this one does the work.
pub(super) fn map<J: Sync, R: Send>(jobs: &[J], work: impl Fn(&J) -> R + Sync) -> Vec<R> {
    let cpus = rustix::thread::sched_getaffinity(None).map_or(1, |cpus| cpus.count() as usize);
    let threads = cpus.min(jobs.len()).min(MOST_THREADS);
    let next = AtomicUsize::new(0);
    let take_jobs = || -> Vec<_> {
        let take = || {
            let position = next.fetch_add(1, Relaxed);
            Some((position, work(jobs.get(position)?)))
        };
        std::iter::from_fn(take).collect()
    };
    let mut results = scope(|scope| {
        let start = |_| Builder::new().spawn_scoped(scope, take_jobs).ok();
        let helpers: Vec<_> = without_signals(|| (1..threads).map_while(start).collect());
        let mut results = take_jobs();
        for helper in helpers {
            results.extend(
                helper
                    .join()
                    .unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            );
        }
        results
    });
    results.sort_by_key(|&(position, _)| position);
    results.into_iter().map(|(_, result)| result).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_job_is_done_once_and_the_results_keep_their_order() {
        for jobs in [0, 1, 2, 1000] {
            let jobs = Vec::from_iter(0..jobs);
            let copy = |&job: &u32| {
                std::thread::yield_now();
                job
            };
            assert_eq!(super::map(&jobs, copy), jobs);
        }
    }
}
