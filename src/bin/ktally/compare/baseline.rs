//! Reads the results of an earlier `--export-json`, and says which of them can be compared.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

use super::args::MIN_RUNS;
use super::commands::Commands;
use super::machine::Machine;
use super::quantity::Quantity;
use super::units::Unit;
use ktally::Name;

/// Of the JSON document. It changes only when an older ktally would misread the file. The first
/// release wrote none, which counts as 0.
pub(super) const VERSION: u64 = 1;
pub(super) const UPPER_BOUND: &str = "upper bound";
const MAX_BYTES: u64 = 1 << 30;

#[derive(Deserialize)]
struct Document {
    machine: Option<Machine>,
    shell: Option<String>,
    commands: Vec<StoredCommand>,
}

#[derive(Deserialize)]
pub(super) struct StoredCommand {
    pub name: String,
    pub command: String,
    measurements: Vec<StoredMeasurement>,
}

#[derive(Deserialize)]
pub(super) struct StoredMeasurement {
    name: String,
    unit: String,
    pub status: String,
    #[serde(default)]
    incomplete: bool,
    pub values: Vec<f64>,
}

impl StoredCommand {
    fn counted(&self) -> impl Iterator<Item = &StoredMeasurement> {
        (self.measurements.iter()).filter(|stored| stored.values.len() >= MIN_RUNS)
    }

    pub fn find(&self, quantity: &Quantity) -> Option<&StoredMeasurement> {
        // A clock counts the same with and without the `:u` that a lack of privileges adds.
        let plain = |name: &str| match quantity.unit {
            Unit::Seconds => name.trim_end_matches(":u").to_lowercase(),
            _ => name.to_lowercase(),
        };
        self.counted().find(|stored| {
            plain(&stored.name) == plain(&quantity.name) && stored.unit == quantity.unit.name()
        })
    }
}

pub(super) struct Baseline {
    pub path: Name,
    commands: Vec<StoredCommand>,
    /// For each measured command, the stored one that it is compared with.
    partners: Vec<usize>,
    /// Why some quantities cannot be compared.
    mismatch: Option<Mismatch>,
}

struct Mismatch {
    /// Otherwise portable quantities can still be compared.
    affects_all: bool,
    /// Follows the file's name.
    reason: String,
    remedy: &'static str,
}

impl Baseline {
    pub fn read(path: &Path, commands: &Commands, here: &Machine, vouched: bool) -> Result<Self> {
        let shown = Name::from(path.as_os_str().as_encoded_bytes());
        let document = parse(path).with_context(|| format!("cannot use {shown} as a baseline"))?;
        let partner = |index| partner(index, commands, &document.commands, &shown);
        Ok(Self {
            partners: (0..commands.measured.len())
                .map(partner)
                .collect::<Result<_>>()?,
            mismatch: other_shell(document.shell.as_deref(), commands.shell.as_ref())
                .or_else(|| other_machine(document.machine.as_ref(), here, vouched)),
            commands: document.commands,
            path: shown,
        })
    }

    pub fn partner_of(&self, command: usize) -> &StoredCommand {
        &self.commands[self.partners[command]]
    }

    fn obstacle(&self, quantity: &Quantity) -> Option<&Mismatch> {
        (self.mismatch.as_ref()).filter(|mismatch| mismatch.affects_all || !quantity.is_portable)
    }

    pub fn can_compare(&self, quantity: &Quantity) -> bool {
        self.obstacle(quantity).is_none()
    }

    /// Refuses a limit that the file cannot serve.
    pub fn check(&self, quantities: &[Quantity]) -> Result<()> {
        let path = &self.path;
        for quantity in quantities.iter().filter(|q| q.has_relative_limit()) {
            let name = &quantity.name;
            if let Some(Mismatch { reason, remedy, .. }) = self.obstacle(quantity) {
                bail!("{name} cannot be limited, because {path} {reason}; {remedy}");
            }
            for stored in self.partners.iter().map(|&index| &self.commands[index]) {
                let found = stored.find(quantity).with_context(|| {
                    format!(
                        "{path} has no {name}, only {}; write it again with the same events, metrics and privileges",
                        listed(stored.counted().map(|measurement| &measurement.name))
                    )
                })?;
                ensure!(
                    !found.incomplete,
                    "{name} cannot be limited, because not all of it was counted in {path}; its warnings say why"
                );
            }
        }
        Ok(())
    }

    pub fn note(&self) -> String {
        let path = &self.path;
        match &self.mismatch {
            Some(Mismatch {
                affects_all: true,
                reason,
                remedy,
            }) => {
                format!("nothing is compared, because {path} {reason}; {remedy}")
            }
            Some(Mismatch { reason, .. }) => {
                format!("only exact counts and memory are compared, because {path} {reason}")
            }
            None => format!(
                "the times in {path} were measured earlier, so a change in the machine's load looks like a change in the command"
            ),
        }
    }
}

fn parse(path: &Path) -> Result<Document> {
    const NOT_OURS: &str = "it is not a whole file from `ktally compare --export-json`";
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_BYTES).read_to_end(&mut bytes)?;
    // Some editors save a byte order mark.
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
    let json: serde_json::Value = serde_json::from_slice(bytes).context(NOT_OURS)?;
    let version = json.get("version").map_or(Some(0), |v| v.as_u64());
    let version = version.context(NOT_OURS)?;
    ensure!(
        version <= VERSION,
        "it has version {version}, and this ktally reads up to {VERSION}; upgrade ktally, or write the file again"
    );
    serde_json::from_value(json).context(NOT_OURS)
}

/// The stored command of the same name, or else of the same line, or else the only one.
fn partner(index: usize, all: &Commands, stored: &[StoredCommand], path: &Name) -> Result<usize> {
    let command = &all.measured[index];
    // Commands of one name are matched in their order.
    let earlier = all.measured[..index]
        .iter()
        .filter(|other| other.name == command.name)
        .count();
    let by_name = || {
        let mut same = (0..stored.len()).filter(|&at| stored[at].name == command.name.text());
        same.nth(earlier)
    };
    let by_line = || {
        let same = |s: &StoredCommand| s.command == command.line.text();
        // Commands of one line differ in something else, such as their setup.
        let is_unique = |first: &usize| !stored[first + 1..].iter().any(same);
        (stored.iter().position(same)).filter(is_unique)
    };
    let only = (stored.len() == 1 && all.measured.len() == 1).then_some(0);
    by_name().or_else(by_line).or(only).with_context(|| {
        format!(
            "{path} has no command '{}', only {}; give it one of these names with -n, or write the file again",
            command.name,
            listed(stored.iter().map(|command| &command.name))
        )
    })
}

fn listed<'a>(names: impl Iterator<Item = &'a String>) -> String {
    let quoted: Vec<_> = names.map(|n| format!("'{}'", Name::from(&**n))).collect();
    quoted.join(", ")
}

fn other_shell(then: Option<&str>, now: Option<&Name>) -> Option<Mismatch> {
    (then != now.map(Name::text).as_deref()).then(|| Mismatch {
        affects_all: true,
        reason: match then {
            Some(shell) => format!("includes the start of {}", Name::from(shell)),
            None => "was measured without a shell".into(),
        },
        remedy: "choose the same with -S or -N, or write the file again",
    })
}

fn other_machine(then: Option<&Machine>, now: &Machine, vouched: bool) -> Option<Mismatch> {
    const COUNT: &str = "limit an exact count such as instructions, or run both versions here";
    const VOUCH: &str = "if it is from this machine add --same-machine, and otherwise limit an exact count such as instructions";
    let shown = |text: Option<&str>| Name::from(text.unwrap_or("unknown"));
    let (affects_all, reason, remedy) = match then {
        Some(then) if then.architecture != now.architecture => (
            true,
            format!("was measured on {}", shown(Some(&then.architecture))),
            "keep a file for each architecture",
        ),
        Some(then) if then.cpu != now.cpu => {
            let [then, now] = [then, now].map(|machine| shown(machine.cpu.as_deref()));
            (
                false,
                format!("was measured on another CPU ({then}, not {now})"),
                COUNT,
            )
        }
        Some(then) if then.cpus != now.cpus => (
            false,
            "was measured with another number of CPUs".into(),
            COUNT,
        ),
        _ if vouched => return None,
        Some(then) if then.boot.is_some() && then.boot == now.boot => return None,
        Some(_) => (
            false,
            "was measured on another machine, or before a restart".into(),
            VOUCH,
        ),
        None => (
            false,
            "does not say on which machine it was measured".into(),
            VOUCH,
        ),
    };
    Some(Mismatch {
        affects_all,
        reason,
        remedy,
    })
}
