//! One metric as it is written down.

use crate::event::Layer;

#[derive(Clone, Debug, Default)]
pub(super) struct Definition {
    pub name: String,
    pub formula: String,
    pub groups: Vec<String>,
    pub description: String,
    /// A factor and a unit, such as `100%`.
    pub scale_unit: Option<String>,
    /// A formula that is not zero if the value is worrying.
    pub threshold: Option<String>,
    /// When not to group its events, such as `NO_GROUP_EVENTS_SMT`.
    pub constraint: Option<String>,
    /// The kind of core that it is for, on a hybrid CPU.
    pub core_pmu: Option<String>,
    pub origin: Origin,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Origin {
    #[default]
    User,
    Generic,
    /// Built from the events that sysfs lists. Its formulas see counts times their scale.
    Sysfs,
    Vendor(Layer),
}
