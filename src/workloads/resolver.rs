//! Looks names up on a thread of its own when cgroups are born, and remembers them.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::identity::Finding;
use super::names::{Names, SANDBOX};
use super::path::{self, Marker};
use super::root::Root;
use super::sources::Sources;
use crate::model::error::{Error, Result};
use crate::model::identity::Identity;
use crate::model::name::Name;
use crate::model::plan::BirthListener;
use crate::sys::thread::without_signals;

/// The pause after each failed look-up. The kubelet links a log only once the container runs,
/// which on an overloaded node is long after its cgroup was made.
const RETRY_MILLIS: [u64; 11] = [
    25, 75, 150, 250, 500, 1000, 1000, 2000, 10_000, 30_000, 60_000,
];
/// Nobody waits longer for a name, whatever the container or the file system does meanwhile.
const MAX_UNSETTLED: Duration = Duration::from_secs(5);
const MAX_CATCH_UP: Duration = Duration::from_secs(1);

/// Knows whom cgroups belong to, also after they are gone.
#[derive(Debug)]
pub struct Resolver(Arc<Shared>);

#[derive(Debug, Default)]
struct Shared {
    /// Never held during I/O, so that births do not wait for a slow file system.
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Debug, Default)]
struct State {
    entries: HashMap<Marker, Lookup>,
    /// The containers of pods, by id.
    in_pods: HashMap<String, Marker>,
    /// Look-ups by due time and ticket, which puts outer containers before inner ones.
    queue: BTreeMap<(Instant, u64), Marker>,
    tickets: u64,
    /// How many look-ups have found names.
    revision: u64,
    /// When the round of look-ups that is under way began.
    round: Option<Instant>,
    stopped: bool,
}

#[derive(Debug, Default)]
struct Lookup {
    /// The cgroups at or below the marker that were born and not forgotten.
    cgroups: usize,
    /// The marker before this one in the path.
    outer: Option<Marker>,
    /// The containers of a pod.
    inner: HashSet<Marker>,
    names: Option<Names>,
    /// The names were inferred, so a source may yet know better.
    inferred: bool,
    failures: usize,
    /// Until when a missing name is worth waiting for.
    awaited_until: Option<Instant>,
    /// Its key in the queue.
    queued: Option<(Instant, u64)>,
}

impl Resolver {
    /// Starts the thread. Names come from the files below `host_root`.
    pub fn start(host_root: &Path) -> Result<Self> {
        let sources = Sources::new(Root::new(host_root)?);
        let shared = Arc::new(Shared::default());
        let worker = Arc::clone(&shared);
        let thread = std::thread::Builder::new().name("ktally-names".into());
        without_signals(|| thread.spawn(move || worker.work(sources)))
            .map_err(|cause| Error::os("start the thread that finds names", cause))?;
        Ok(Self(shared))
    }

    /// What a session must call for each cgroup.
    pub fn listener(&self) -> BirthListener {
        let shared = Arc::clone(&self.0);
        Arc::new(move |cgroup| {
            let markers = path::markers(cgroup);
            if !markers.is_empty() {
                shared.lock().add(cgroup, markers);
                shared.changed.notify_all();
            }
        })
    }

    /// What is known so far. Does no I/O.
    pub fn identify(&self, cgroup: &Name) -> Arc<Identity> {
        let state = self.0.lock();
        Arc::new(Identity::of(cgroup, |marker| {
            let entry = state.entries.get(marker);
            Finding {
                names: entry.and_then(|entry| entry.names.as_ref()),
                settled: entry.is_none_or(|entry| entry.is_settled()),
            }
        }))
    }

    /// While this stays the same, so does every identity that is settled.
    pub(crate) fn revision(&self) -> u64 {
        self.0.lock().revision
    }

    /// Waits until every look-up that is due has been tried, or one is a second overdue. So a hung
    /// file system delays the caller once, and not in every interval.
    pub(crate) fn catch_up(&self) {
        self.wait_for_due(MAX_CATCH_UP);
    }

    /// The same, until one is overdue by `patience`.
    pub fn wait_for_due(&self, patience: Duration) {
        let now = Instant::now();
        let state = self.0.lock();
        let overdue = state.oldest_due().map(|due| due.elapsed());
        let patience = patience.saturating_sub(overdue.unwrap_or_default());
        let behind = |state: &mut State| state.oldest_due().is_some_and(|due| due <= now);
        drop((self.0.changed).wait_timeout_while(state, patience, behind));
    }

    /// Brings the next look-up forward, for each name of `cgroup` that is no longer waited for.
    pub(crate) fn retry_now(&self, cgroup: &Name) {
        let mut state = self.0.lock();
        for marker in path::markers(cgroup) {
            let entry = state.entries.get(&marker);
            if entry.is_some_and(|entry| !entry.is_found() && entry.is_settled()) {
                state.schedule(&marker, Some(Instant::now()));
            }
        }
        self.0.changed.notify_all();
    }

    /// Undoes one birth of `cgroup`. A name goes with the last cgroup that needs it.
    pub fn forget(&self, cgroup: &Name) {
        let mut state = self.0.lock();
        for marker in path::markers(cgroup) {
            let Some(entry) = state.entries.get_mut(&marker) else {
                continue;
            };
            entry.cgroups -= 1;
            if entry.cgroups == 0 {
                state.remove(&marker);
            }
        }
    }

    /// One whose look-ups never return.
    #[cfg(test)]
    pub(super) fn stuck() -> Self {
        Self(Arc::default())
    }

    #[cfg(test)]
    pub(crate) fn is_empty(&self) -> bool {
        let state = self.0.lock();
        state.entries.is_empty() && state.in_pods.is_empty() && state.queue.is_empty()
    }
}

impl Drop for Resolver {
    /// Does not wait for the thread, which may be stuck on a dead file system.
    fn drop(&mut self) {
        self.0.lock().stopped = true;
        self.0.changed.notify_all();
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn work(&self, mut sources: Sources) {
        while let Some(round) = self.next_round() {
            sources.start_round();
            for marker in round {
                let outer = self.lock().outer_names(&marker);
                let names = sources.find(&marker, outer.as_ref());
                if names.is_none() {
                    self.infer(&marker, &mut sources, outer.as_ref());
                }
                self.lock().record(&marker, names);
            }
            self.lock().round = None;
            self.changed.notify_all();
        }
    }

    /// Names a pod's sandbox, for which the kubelet makes no link.
    fn infer(&self, marker: &Marker, sources: &mut Sources, outer: Option<&Names>) {
        let twin = self.lock().twin_names(marker);
        let names = twin.or_else(|| {
            let (uid, others) = self.lock().nameless_siblings(marker)?;
            sources.find_sandbox(&uid, &others, outer)
        });
        let mut state = self.lock();
        if let Some(entry) = state.entries.get_mut(marker)
            && entry.names.is_none()
            && names.is_some()
        {
            (entry.names, entry.inferred) = (names, true);
            state.revision += 1;
        }
    }

    /// Sleeps until look-ups are due, and takes them. Nothing once the resolver is dropped.
    fn next_round(&self) -> Option<Vec<Marker>> {
        let mut state = self.lock();
        while !state.stopped {
            let now = Instant::now();
            let due = state.next_due();
            if due.is_some_and(|due| due <= now) {
                let later = state.queue.split_off(&(now, u64::MAX));
                let round = std::mem::replace(&mut state.queue, later);
                state.round = due;
                return Some(round.into_values().collect());
            }
            let pause = due.map_or(Duration::MAX, |due| due - now);
            let woken = self.changed.wait_timeout(state, pause);
            state = woken.unwrap_or_else(PoisonError::into_inner).0;
        }
        None
    }
}

impl State {
    fn next_due(&self) -> Option<Instant> {
        self.queue.keys().next().map(|(due, _)| *due)
    }

    /// The same, but with the round that is under way.
    fn oldest_due(&self) -> Option<Instant> {
        self.round.into_iter().chain(self.next_due()).min()
    }

    fn add(&mut self, born: &Name, markers: Vec<Marker>) {
        let (mut outer, now) = (None, Instant::now());
        for marker in markers {
            let entry = self.entries.entry(marker.clone()).or_default();
            entry.cgroups += 1;
            entry.outer.clone_from(&outer);
            if entry.cgroups == 1 {
                entry.awaited_until = Some(now + MAX_UNSETTLED);
            }
            // A restarted container may have been renamed, so a known one is looked up again.
            if entry.cgroups == 1 || marker.cgroup() == Some(born) {
                entry.failures = 0;
                self.schedule(&marker, Some(now));
            }
            if let (Some(pod @ Marker::Pod { .. }), Marker::Container { id, .. }) =
                (&outer, &marker)
                && let Some(pod) = self.entries.get_mut(pod)
            {
                pod.inner.insert(marker.clone());
                self.in_pods.insert(id.clone(), marker.clone());
            }
            outer = Some(marker);
        }
    }

    fn remove(&mut self, marker: &Marker) {
        self.schedule(marker, None);
        let outer = self.entries.remove(marker).and_then(|entry| entry.outer);
        if let Some(pod) = outer.and_then(|outer| self.entries.get_mut(&outer)) {
            pod.inner.remove(marker);
        }
        if let Marker::Container { id, .. } = marker
            && self.in_pods.get(id) == Some(marker)
        {
            self.in_pods.remove(id);
        }
    }

    /// Kata gives a sandbox a second cgroup outside its pod, under the same id.
    fn twin_names(&self, marker: &Marker) -> Option<Names> {
        let Marker::Container { id, .. } = marker else {
            return None;
        };
        self.entries.get(self.in_pods.get(id)?)?.names.clone()
    }

    /// The uid of the pod around a container, and the ids of its other containers without a name.
    /// Nothing if the pod's sandbox is known.
    fn nameless_siblings(&self, marker: &Marker) -> Option<(String, Vec<String>)> {
        let pod @ Marker::Pod { uid } = self.entries.get(marker)?.outer.as_ref()? else {
            return None;
        };
        let mut ids = Vec::new();
        for sibling in &self.entries.get(pod)?.inner {
            match (&self.entries.get(sibling)?.names, sibling) {
                (Some(names), _) if names.container == Some(SANDBOX.into()) => return None,
                (None, Marker::Container { id, .. }) if sibling != marker => ids.push(id.clone()),
                _ => {}
            }
        }
        Some((uid.clone(), ids))
    }

    /// Replaces the marker's place in the queue.
    fn schedule(&mut self, marker: &Marker, due: Option<Instant>) {
        let Some(entry) = self.entries.get_mut(marker) else {
            return;
        };
        if let Some(key) = entry.queued {
            self.queue.remove(&key);
        }
        self.tickets += 1;
        entry.queued = due.map(|due| (due, self.tickets));
        self.queue.extend(entry.queued.zip(Some(marker.clone())));
    }

    /// The names of the container around `marker`, or around its pod.
    fn outer_names(&self, marker: &Marker) -> Option<Names> {
        let mut outer = self.entries.get(marker)?.outer.as_ref()?;
        if matches!(outer, Marker::Pod { .. }) {
            outer = self.entries.get(outer)?.outer.as_ref()?;
        }
        self.entries.get(outer)?.names.clone()
    }

    fn record(&mut self, marker: &Marker, names: Option<Names>) {
        let Some(entry) = self.entries.get_mut(marker) else {
            return;
        };
        if let Some(names) = names {
            self.revision += 1;
            let (pod, outer) = (names.pod.clone(), entry.outer.clone());
            (entry.names, entry.inferred) = (Some(names), false);
            if let (Some(_), Some(outer @ Marker::Pod { .. })) = (&pod, outer) {
                self.name_pod(&outer, pod);
            }
        } else if matches!(marker, Marker::Task { .. }) {
            // containerd writes the bundle before it makes the cgroup.
            entry.awaited_until = None;
        } else if !entry.is_found() {
            let pause = RETRY_MILLIS.get(entry.failures);
            entry.failures += 1;
            let due = pause.map(|&pause| Instant::now() + Duration::from_millis(pause));
            self.schedule(marker, due);
        }
    }

    /// Gives a pod the name that one of its containers has found. A slow pull of the image may
    /// have outlasted the retries of its sandbox, which therefore gets another.
    fn name_pod(&mut self, marker: &Marker, pod: Option<(Name, Name)>) {
        let Some(entry) = self.entries.get_mut(marker) else {
            return;
        };
        entry.names.get_or_insert_with(|| Names {
            pod,
            ..Names::default()
        });
        for inner in entry.inner.clone() {
            let entry = self.entries.get(&inner);
            if entry.is_some_and(|entry| entry.names.is_none() && entry.is_settled()) {
                self.schedule(&inner, Some(Instant::now()));
            }
        }
    }
}

impl Lookup {
    fn is_found(&self) -> bool {
        self.names.is_some() && !self.inferred
    }

    fn is_settled(&self) -> bool {
        self.is_found() || self.awaited_until.is_none_or(|end| end <= Instant::now())
    }
}
