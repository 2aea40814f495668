//! Registers tests, decides which can run here, and reports.

use std::any::type_name;
use std::process::ExitCode;
use std::sync::{PoisonError, RwLock};

use libtest_mimic::{Arguments, Completion, Trial};

use super::{Need, Scope, Target, model, undisturbed};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backend {
    Bpf,
    Descriptors,
}

impl Backend {
    pub fn flag(self) -> &'static str {
        match self {
            Self::Bpf => "--bpf-counters",
            Self::Descriptors => "--no-bpf-counters",
        }
    }
}

/// The tests. Each is a function, is named after it, and fails by panicking.
#[derive(Default)]
pub struct Suite {
    together: Vec<Trial>,
    alone: Vec<Trial>,
}

/// Held for writing by a test that needs the machine to itself, and for reading by the others.
static MACHINE: RwLock<()> = RwLock::new(());

impl Suite {
    pub fn test<F: Fn() + Send + 'static>(&mut self, needs: &[Need], test: F) {
        self.named(name_of::<F>(), needs, test);
    }

    /// Registers a test once for each back end, as `NAME::bpf` and `NAME::descriptors`.
    pub fn on_both<F: Fn(Backend) + Copy + Send + 'static>(&mut self, needs: &[Need], test: F) {
        self.named_on_both(name_of::<F>(), needs, test);
    }

    /// Registers a test for each scope and back end, as `NAME::cgroup::bpf` and so on.
    pub fn in_scopes<F>(&mut self, scopes: &[Scope], needs: &[Need], test: F)
    where
        F: Fn(&Target) + Copy + Send + 'static,
    {
        for &scope in scopes {
            let (label, need) = scope.name_and_need();
            let name = format!("{}::{label}", name_of::<F>());
            let run = move |backend| test(&Target::new(backend, scope));
            self.named_on_both(&name, &[needs, &[need]].concat(), run);
        }
    }

    pub fn named_on_both<F>(&mut self, name: &str, needs: &[Need], test: F)
    where
        F: Fn(Backend) + Copy + Send + 'static,
    {
        let bpf = [needs, &[Need::Bpf]].concat();
        self.named(&format!("{name}::bpf"), &bpf, move || test(Backend::Bpf));

        let mut descriptors = needs.to_vec();
        if needs.contains(&Need::Cgroups) || needs.contains(&Need::Cgroup2) {
            descriptors.push(Need::CgroupEvents);
        }
        let name = format!("{name}::descriptors");
        self.named(&name, &descriptors, move || test(Backend::Descriptors));
    }

    /// Registers a test that is made from data and so has no function's name.
    pub fn named(&mut self, name: &str, needs: &[Need], test: impl Fn() + Send + 'static) {
        let alone = needs.contains(&Need::Alone);
        let (label, needs) = (name.to_owned(), needs.to_vec());
        let trial = Trial::ignorable_test(name, move || {
            let _exclusive = alone.then(|| MACHINE.write().unwrap_or_else(PoisonError::into_inner));
            let _shared = (!alone).then(|| MACHINE.read().unwrap_or_else(PoisonError::into_inner));
            let probed = needs.iter().map(|need| need.probe());
            let unmet: Vec<_> = probed
                .filter(|(_, met)| !met)
                .map(|(name, _)| name)
                .collect();
            if unmet.is_empty() {
                undisturbed(&label, || {
                    if alone {
                        model::wait_until_unused();
                    }
                    test();
                });
                return Ok(Completion::Completed);
            }
            let reason = format!("needs {}", unmet.join(", "));
            if unmet.into_iter().any(may_skip) {
                Ok(Completion::ignored_with(reason))
            } else {
                Err(format!("{reason}, which KTALLY_ALLOW_SKIP does not list").into())
            }
        });
        let queue = if alone {
            &mut self.alone
        } else {
            &mut self.together
        };
        queue.push(trial);
    }

    pub fn run(mut self) -> ExitCode {
        let arguments = Arguments::from_args();
        self.together.append(&mut self.alone);
        let end = libtest_mimic::run(&arguments, self.together);
        if !arguments.list {
            let (passed, failed, skipped) = (end.num_passed, end.num_failed, end.num_ignored);
            println!("suite: {passed} passed, {failed} failed, {skipped} skipped");
        }
        end.exit_code()
    }
}

/// The function's path below the crate.
fn name_of<F>() -> &'static str {
    let path = type_name::<F>();
    path.split_once("::").map_or(path, |(_, rest)| rest)
}

fn may_skip(need: &str) -> bool {
    match std::env::var("KTALLY_ALLOW_SKIP") {
        Ok(allowed) => allowed.split(',').any(|name| name.trim() == need),
        Err(_) => true,
    }
}
