//! The loaded programs and maps, by name.

use std::cmp::Reverse;
use std::ffi::CString;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::sync::{Mutex, PoisonError};

use libbpf_rs::{
    Map, MapCore, MapFlags, MapHandle, MapType, ObjectBuilder, OpenMapMut, OpenProgram, PrintLevel,
    libbpf_sys,
};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::kernel_types::KernelTypes;
use super::refusal::Cause;
pub(super) use super::refusal::refusal;
use crate::count::parallel;
use crate::host::privileges;
use crate::model::error::{Error, Result};
use crate::sys::bpf::types::{posted_move, settings};
use crate::sys::bpf::{self, MappedWords, Prepared, Target, Variant, Wire};

pub(super) const FLUSH: &str = "ktally_flush";

pub(super) struct Object {
    links: Vec<OwnedFd>,
    programs: Vec<(&'static str, OwnedFd)>,
    object: Prepared,
}

/// What to load. Maps that are not named keep their declared size.
#[derive(Default)]
pub(super) struct Shape<'a> {
    pub settings: settings,
    pub programs: Vec<&'static str>,
    pub entries: Vec<(&'static str, u32)>,
    pub value_bytes: Vec<(&'static str, u32)>,
    /// The arrays of the shared counters, in order.
    pub shared: Vec<BorrowedFd<'a>>,
    /// The BPF program that the tracing programs attach to, and its main function.
    pub watched: Option<&'a (OwnedFd, u32)>,
}

/// Before Linux 5.11, BPF objects count as locked memory. This lifts the limit for a while.
pub(super) struct LockedMemoryAllowance(());

/// How many allowances there are, on all threads, and the limit before the first.
static ALLOWANCES: Mutex<(usize, Option<Rlimit>)> = Mutex::new((0, None));

impl LockedMemoryAllowance {
    pub fn take() -> Self {
        let (count, before) = &mut *ALLOWANCES.lock().unwrap_or_else(PoisonError::into_inner);
        before.get_or_insert_with(|| getrlimit(Resource::Memlock));
        privileges::raise_limit(Resource::Memlock, None);
        *count += 1;
        Self(())
    }
}

impl Drop for LockedMemoryAllowance {
    fn drop(&mut self) {
        let (count, before) = &mut *ALLOWANCES.lock().unwrap_or_else(PoisonError::into_inner);
        *count -= 1;
        if let Some(before) = before.take_if(|_| *count == 0) {
            // Lowering a limit cannot fail.
            let _ = setrlimit(Resource::Memlock, before);
        }
    }
}

impl Object {
    pub fn load(shape: &Shape<'_>) -> Result<Self> {
        let mut types = KernelTypes::read()?;
        // Stands in for the shared arrays that this run lacks.
        let unused = counter_array(1)?;
        let mut loaded = Self::load_with(shape, &types, unused.as_fd());
        // The setting is invisible in a container, so only the kernel's answer shows it.
        if loaded.as_ref().is_err_and(Cause::needs_jit) {
            types.forget_functions();
            loaded = Self::load_with(shape, &types, unused.as_fd());
        }
        loaded.map_err(|cause| refusal("load its BPF programs", cause))
    }

    fn load_with(
        shape: &Shape<'_>,
        types: &KernelTypes,
        unused: BorrowedFd<'_>,
    ) -> Result<Self, Cause> {
        let object = shape.prepare(types, unused)?;
        let mut names = shape.programs.clone();
        names.sort_by_key(|name| Reverse(code(&object, name).insn_cnt()));
        let loaded = parallel::map(&names, |&name| {
            let code = code(&object, name);
            let target = shape.target(&code, types);
            let loaded = bpf::load(&code, target).inspect_err(|_| log_refusal(&code, target));
            Ok((name, loaded.map_err(Cause::of_verifier)?))
        });
        Ok(Self {
            links: Vec::new(),
            programs: loaded.into_iter().collect::<Result<_, Cause>>()?,
            object,
        })
    }

    pub fn attach(&mut self, programs: &[&str]) -> Result<()> {
        for name in programs {
            let section = code(&self.object, name)
                .section()
                .to_string_lossy()
                .into_owned();
            self.attach_to(name, section.strip_prefix("raw_tp/"))?;
        }
        Ok(())
    }

    /// Attaches a program to any raw tracepoint, or with `None` to its typed target.
    pub fn attach_to(&mut self, name: &str, tracepoint: Option<&str>) -> Result<()> {
        let tracepoint = tracepoint.and_then(|name| CString::new(name).ok());
        let link = bpf::attach(self.program(name), tracepoint.as_deref());
        self.links
            .push(link.map_err(|cause| refusal("attach its BPF programs", cause))?);
        Ok(())
    }

    pub fn has_program(&self, name: &str) -> bool {
        self.programs.iter().any(|(loaded, _)| *loaded == name)
    }

    /// The name must be that of a program in the shape.
    pub fn program(&self, name: &str) -> BorrowedFd<'_> {
        let found = self.programs.iter().find(|(loaded, _)| *loaded == name);
        found.expect("this program was loaded").1.as_fd()
    }

    /// The name must be that of a map in `bpf/`.
    pub fn map(&self, name: &str) -> Map<'_> {
        self.object.map(name).expect("the BPF object has this map")
    }

    pub fn mapped(&self, name: &str) -> Result<MappedWords> {
        MappedWords::new(&self.map(name)).map_err(|cause| Error::os("map a BPF array", cause))
    }

    pub fn duplicate(&self, name: &str) -> Result<OwnedFd> {
        let copy = self.map(name).as_fd().try_clone_to_owned();
        copy.map_err(|cause| Error::os("copy a descriptor", cause))
    }
}

/// The name must be that of a program in `bpf/`.
fn code<'a>(object: &'a Prepared, name: &str) -> OpenProgram<'a> {
    let found = object.programs().find(|program| program.name() == name);
    found.expect("the BPF object has this program")
}

/// Adds the verifier's reasons to libbpf's log, if anyone reads that.
fn log_refusal(code: &OpenProgram<'_>, target: Target<'_>) {
    if let Some((_, print)) = libbpf_rs::get_print() {
        let (name, log) = (code.name().display(), bpf::verifier_log(code, target));
        print(
            PrintLevel::Warn,
            format!("{log}the kernel refused {name}\n"),
        );
    }
}

impl Shape<'_> {
    fn variant(&self) -> Variant {
        match &self.settings {
            settings if settings.waits | settings.processes | settings.mode_words != 0 => {
                Variant::WithDetail
            }
            settings if settings.untimed_end < settings.counters => Variant::WithHardware,
            _ => Variant::Basic,
        }
    }

    fn prepare(&self, types: &KernelTypes, unused: BorrowedFd<'_>) -> libbpf_rs::Result<Prepared> {
        let mut builder = ObjectBuilder::default();
        if let Some(excerpt) = types.excerpt() {
            builder.btf_custom_path(excerpt)?;
        }
        let mut open = builder
            .name("ktally")?
            .open_memory(bpf::object(self.variant()))?;
        for mut program in open.progs_mut() {
            program.set_autoload(self.programs.iter().any(|name| program.name() == *name));
        }
        let settings = settings {
            steady_counters: match self.settings.shared_end == self.settings.counters {
                true => self.settings.counters - self.settings.untimed_end,
                false => 0,
            },
            perf_event_type: types.perf_event().unwrap_or(0),
            ..self.settings
        };
        open.maps_mut()
            .try_for_each(|map| self.apply(map, &settings, unused))?;
        Ok(Prepared::new(open, |helper| types.function(helper))?)
    }

    fn target(&self, code: &OpenProgram<'_>, types: &KernelTypes) -> Target<'_> {
        match self.watched.filter(|_| code.name() != FLUSH) {
            Some((program, function)) => Target {
                type_id: *function,
                program: Some(program.as_fd()),
            },
            None => Target {
                type_id: types.target(&code.section().to_string_lossy()).unwrap_or(0),
                program: None,
            },
        }
    }

    fn apply(
        &self,
        mut map: OpenMapMut<'_>,
        settings: &settings,
        unused: BorrowedFd<'_>,
    ) -> libbpf_rs::Result<()> {
        let name = map.name().to_string_lossy().into_owned();
        if let Some(&(_, entries)) = self.entries.iter().find(|(sized, _)| *sized == name) {
            map.set_max_entries(entries.max(1))?;
        }
        if let Some(&(_, bytes)) = self.value_bytes.iter().find(|(sized, _)| *sized == name) {
            map.set_value_size(bytes)?;
        }
        match (
            name.as_str(),
            name.strip_prefix("shared_")
                .and_then(|n| n.parse::<usize>().ok()),
        ) {
            ("ktally.rodata", _) => map.set_initial_value(settings.bytes()),
            ("moves", _) => {
                map.set_value_size(size_of::<posted_move>() as u32 + 8 * settings.memory_end)
            }
            (_, Some(position)) => {
                map.reuse_fd(self.shared.get(position).copied().unwrap_or(unused))
            }
            _ => Ok(()),
        }
    }
}

/// An empty perf event array that runs can share.
pub(super) fn counter_array(cpu_slots: u32) -> Result<MapHandle> {
    let options = libbpf_sys::bpf_map_create_opts {
        sz: size_of::<libbpf_sys::bpf_map_create_opts>() as _,
        // Otherwise the counters would leave the array when their opener exits.
        map_flags: libbpf_sys::BPF_F_PRESERVE_ELEMS,
        ..Default::default()
    };
    let array = MapHandle::create(
        MapType::PerfEventArray,
        Some("ktally_shared"),
        4,
        4,
        cpu_slots,
        &options,
    );
    array.map_err(|cause| refusal("make a BPF map", cause))
}

/// Puts a counter into a perf event array, which then keeps it open.
pub(super) fn store_counter(array: &impl MapCore, slot: u32, counter: impl AsFd) -> Result<()> {
    let fd = counter.as_fd().as_raw_fd();
    let stored = array.update(&slot.to_ne_bytes(), &fd.to_ne_bytes(), MapFlags::ANY);
    stored.map_err(|cause| refusal("hand a counter to BPF", cause))
}
