//! The integration tests: one program that runs unchanged on a host and in a guest.
//!
//! | Variable | Meaning |
//! |---|---|
//! | `KTALLY` | the program under test, instead of the one built with the suite |
//! | `KTALLY_PERF` | a `perf` to compare with |
//! | `KTALLY_TEST_GUEST=1` | the machine is disposable: CPUs, mounts and sysctls may be changed |
//! | `KTALLY_TEST_PMU` | the profile of the model PMU that the guest has loaded |
//! | `KTALLY_FULL_SIZE` | if it is set, repetitive jobs are not cut to a tenth in a guest |
//! | `KTALLY_ALLOW_SKIP` | the needs, separated by commas, for which a test may be skipped; if it is set, any other skip fails |

mod support;
mod workload;

// One module for each subject, with a `register` function that is listed below.
mod compare;
mod containers;
mod exact;
mod library;
mod list;
mod metrics;
mod model;
mod oracles;
mod regions;
mod serve;
mod stat;
mod tables;
mod waits;

use std::process::ExitCode;

fn main() -> ExitCode {
    workload::run_if_asked().unwrap_or_else(|| {
        // As root, ktally distrusts the directories of a test if others can write to them.
        rustix::process::umask(rustix::fs::Mode::from_raw_mode(0o022));
        if let Some(status) = support::reachable::run_copy_if_private() {
            return status;
        }
        let mut suite = support::Suite::default();
        compare::register(&mut suite);
        containers::register(&mut suite);
        exact::register(&mut suite);
        list::register(&mut suite);
        library::register(&mut suite);
        regions::register(&mut suite);
        metrics::register(&mut suite);
        model::register(&mut suite);
        oracles::register(&mut suite);
        serve::register(&mut suite);
        stat::register(&mut suite);
        tables::register(&mut suite);
        waits::register(&mut suite);
        suite.run()
    })
}
