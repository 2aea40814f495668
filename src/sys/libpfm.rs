//! The system's libpfm4, loaded when it is first needed.

use std::ffi::{CStr, CString, c_char, c_int};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use libloading::Library;
use perf_event_open_sys::bindings::perf_event_attr;

const SUCCESS: c_int = 0;
const OS_PERF_EVENT: c_int = 1;
/// Count in kernel, user and hypervisor mode unless the name says otherwise.
const ALL_LEVELS: c_int = 0x01 | 0x08 | 0x10;
/// Above `PFM_PMU_MAX`, which grows with each release.
const PMU_IDS: c_int = 4096;
const PMU_IS_PRESENT: u32 = 1;
/// `PFM_PMU_TYPE_CORE` and `PFM_PMU_TYPE_UNCORE`.
const HARDWARE_PMUS: [c_int; 2] = [1, 2];

/// The start of each of libpfm's descriptions: its name and text.
#[repr(C)]
struct Label {
    name: *const c_char,
    description: *const c_char,
}

/// `pfm_pmu_info_t`.
#[repr(C)]
struct PmuInfo {
    label: Label,
    size: usize,
    id: c_int,
    kind: c_int,
    events: c_int,
    first_event: c_int,
    counters: [c_int; 3],
    flags: u32,
}

/// `pfm_perf_encode_arg_t`.
#[repr(C)]
struct EncodeArguments {
    attr: *mut perf_event_attr,
    full_name: *mut *mut c_char,
    size: usize,
    results: [c_int; 4],
}

/// The loaded and initialised library.
pub(crate) struct Libpfm(Library);

/// A PMU of this machine, as libpfm calls it.
pub(crate) struct Pmu {
    pub name: String,
    first_event: c_int,
}

impl Libpfm {
    /// The library, if it is installed. It is not thread-safe, hence the lock.
    pub fn get() -> Option<MutexGuard<'static, Self>> {
        static LOADED: OnceLock<Option<Mutex<Libpfm>>> = OnceLock::new();
        let loaded = LOADED
            .get_or_init(|| Self::load().map(Mutex::new))
            .as_ref()?;
        Some(loaded.lock().unwrap_or_else(PoisonError::into_inner))
    }

    fn load() -> Option<Self> {
        // SAFETY: libpfm4 runs no code when it is loaded, and it is never unloaded once in use.
        let library = Self(unsafe { Library::new("libpfm.so.4") }.ok()?);
        // SAFETY: this is the function's type in pfmlib.h.
        let initialize: unsafe extern "C" fn() -> c_int =
            unsafe { library.function(c"pfm_initialize") }?;
        // SAFETY: it has no preconditions.
        (unsafe { initialize() } == SUCCESS).then_some(library)
    }

    /// # Safety
    ///
    /// `F` must be the type of the function.
    unsafe fn function<F: Copy>(&self, name: &CStr) -> Option<F> {
        // SAFETY: the caller vouches for the type.
        let symbol = unsafe { self.0.get::<F>(name.to_bytes_with_nul()) };
        symbol.ok().map(|symbol| *symbol)
    }

    /// The attributes of the event `name`, or libpfm's reason for having none.
    pub fn encode(&self, name: &str) -> Result<perf_event_attr, String> {
        type Encode =
            unsafe extern "C" fn(*const c_char, c_int, c_int, *mut EncodeArguments) -> c_int;
        // SAFETY: this is the function's type in pfmlib.h.
        let encode = unsafe { self.function::<Encode>(c"pfm_get_os_event_encoding") };
        let encode = encode.ok_or("the library is too old")?;
        let name = CString::new(name).map_err(|error| error.to_string())?;
        let mut attr = perf_event_attr::default();
        let mut arguments = EncodeArguments {
            attr: &raw mut attr,
            full_name: std::ptr::null_mut(),
            size: size_of::<EncodeArguments>(),
            results: [0; 4],
        };
        // SAFETY: both pointers outlive the call. With `attr.size` zero it writes only the oldest,
        // smallest `perf_event_attr`.
        match unsafe { encode(name.as_ptr(), ALL_LEVELS, OS_PERF_EVENT, &raw mut arguments) } {
            SUCCESS => Ok(attr),
            code => Err(self.describe(code).unwrap_or_default()),
        }
    }

    fn describe(&self, code: c_int) -> Option<String> {
        // SAFETY: this is the function's type in pfmlib.h.
        let describe: unsafe extern "C" fn(c_int) -> *const c_char =
            unsafe { self.function(c"pfm_strerror") }?;
        // SAFETY: it accepts any number.
        let message = unsafe { describe(code) };
        // SAFETY: it returns a static string.
        Some(unsafe { text(message) })
    }

    /// The hardware PMUs that libpfm has detected.
    pub fn pmus(&self) -> Vec<Pmu> {
        type Describe = unsafe extern "C" fn(c_int, *mut PmuInfo) -> c_int;
        // SAFETY: this is the function's type in pfmlib.h.
        let Some(describe) = (unsafe { self.function::<Describe>(c"pfm_get_pmu_info") }) else {
            return Vec::new();
        };
        let present = |id| {
            // SAFETY: zero is valid for integers and pointers. A size of zero means this layout.
            let mut info: PmuInfo = unsafe { std::mem::zeroed() };
            // SAFETY: it checks `id`, and `info` outlives the call.
            let is_known = unsafe { describe(id, &raw mut info) } == SUCCESS;
            let is_present = is_known && info.flags & PMU_IS_PRESENT != 0;
            (is_present && HARDWARE_PMUS.contains(&info.kind)).then(|| Pmu {
                name: info.label.texts().0,
                first_event: info.first_event,
            })
        };
        (0..PMU_IDS).filter_map(present).collect()
    }
}

mod listing {
    use super::{Label, Libpfm, OS_PERF_EVENT, Pmu, SUCCESS, c_int};

    const UNIT_MASK: c_int = 1;

    /// `pfm_event_info_t` and `pfm_event_attr_info_t`, which differ only in what is not read here.
    #[repr(C)]
    struct Info {
        label: Label,
        equivalent: usize,
        size: usize,
        code: u64,
        /// Of an attribute.
        kind: c_int,
        unread: [c_int; 2],
        /// Of an event.
        attributes: c_int,
        rest: u64,
    }

    impl Info {
        fn read(fill: impl FnOnce(*mut Self) -> c_int) -> Option<Self> {
            // SAFETY: zero is valid for integers and pointers. A size of zero means this layout.
            let mut info: Self = unsafe { std::mem::zeroed() };
            (fill(&raw mut info) == SUCCESS).then_some(info)
        }
    }

    impl Libpfm {
        /// The name and description of each event of `pmu`: `EVENT.UMASK` for each unit mask.
        pub fn events(&self, pmu: &Pmu) -> Option<Vec<(String, String)>> {
            type Next = unsafe extern "C" fn(c_int) -> c_int;
            type Event = unsafe extern "C" fn(c_int, c_int, *mut Info) -> c_int;
            type Attribute = unsafe extern "C" fn(c_int, c_int, c_int, *mut Info) -> c_int;
            // SAFETY: this is the function's type in pfmlib.h.
            let next = unsafe { self.function::<Next>(c"pfm_get_event_next") }?;
            // SAFETY: as above.
            let event = unsafe { self.function::<Event>(c"pfm_get_event_info") }?;
            // SAFETY: as above.
            let attribute = unsafe { self.function::<Attribute>(c"pfm_get_event_attr_info") }?;
            // SAFETY: it checks the index.
            let following = |index: &c_int| Some(unsafe { next(*index) });
            let indices = std::iter::successors(Some(pmu.first_event), following);
            let mut events = Vec::new();
            for index in indices.take_while(|index| *index >= 0) {
                // SAFETY: it checks the index, and `info` outlives the call.
                let info = Info::read(|info| unsafe { event(index, OS_PERF_EVENT, info) })?;
                let (name, description) = info.label.texts();
                let before = events.len();
                for number in 0..info.attributes {
                    // SAFETY: as above.
                    let mask =
                        Info::read(|i| unsafe { attribute(index, number, OS_PERF_EVENT, i) });
                    if let Some(mask) = mask.filter(|mask| mask.kind == UNIT_MASK) {
                        let (mask, description) = mask.label.texts();
                        events.push((format!("{name}.{mask}"), description));
                    }
                }
                if events.len() == before {
                    events.push((name, description));
                }
            }
            Some(events)
        }
    }
}

impl Label {
    fn texts(&self) -> (String, String) {
        // SAFETY: a label is zeroed or filled in by libpfm, whose strings are static.
        let [name, description] = [self.name, self.description].map(|at| unsafe { text(at) });
        (name, description)
    }
}

/// # Safety
///
/// `pointer` must be null or point at a C string.
unsafe fn text(pointer: *const c_char) -> String {
    if pointer.is_null() {
        return String::new();
    }
    // SAFETY: the caller vouches for it.
    let text = unsafe { CStr::from_ptr(pointer) };
    text.to_string_lossy().into_owned()
}
