//! Writes the settings that the guest's first process, `init.sh`, acts on.

use std::path::Path;

use anyhow::Result;
use clap::ValueEnum;
use shlex::{try_join, try_quote};

use crate::console::MARK;
use crate::options::Guest;
use crate::{model_pmu, perf};

pub const SCRIPT: &str = include_str!("init.sh");
pub const SETTINGS_PATH: &str = "/vmtest/settings";
/// util-linux's: the one in busybox cannot change the user.
pub const SETPRIV_PATH: &str = "/vmtest/setpriv";
pub const PERF_DIRECTORY: &str = "/vmtest/perf";
const USER: u32 = 1000;

/// Shell code that describes `guest`, to run `program` in `directory`.
pub fn settings(guest: &Guest, program: &str, directory: &Path) -> Result<String> {
    let cgroups = guest.cgroups.to_possible_value().unwrap_or_default();
    let mut environment = vec!["KTALLY_TEST_GUEST=1".to_owned()];
    environment.extend(
        guest
            .allow_skip
            .iter()
            .map(|needs| format!("KTALLY_ALLOW_SKIP={needs}")),
    );
    if guest.perf {
        environment.push(format!("KTALLY_PERF={PERF_DIRECTORY}/{}", perf::PROGRAM));
    }
    let mut setup = guest.setup.clone();
    if let Some(profile) = guest.pmu {
        let name = profile.to_possible_value().unwrap_or_default();
        environment.push(format!("KTALLY_TEST_PMU={}", name.get_name()));
        let changes = try_join(guest.pmu_setting.iter().map(String::as_str))?;
        let (module, settings) = (model_pmu::GUEST_PATH, profile.settings());
        setup.insert(0, format!("insmod {module} {settings} {changes}"));
    }
    environment.extend(guest.env.iter().cloned());
    let mut command = drop_privileges(guest);
    command.push(program.to_owned());
    command.extend(guest.command.iter().skip(1).cloned());
    Ok(format!(
        "mark={mark} user={user} cgroups={cgroups} paranoid={paranoid} possible={possible} directory={directory}\n\
         export {environment}\n\
         setup() {{\n:\n{setup}\n}}\n\
         payload() {{ exec {command}; }}\n",
        mark = try_quote(MARK)?,
        user = if guest.is_unprivileged() { USER } else { 0 },
        cgroups = cgroups.get_name(),
        paranoid = guest
            .paranoid
            .map(|level| level.to_string())
            .unwrap_or_default(),
        possible = guest
            .possible_cpus
            .map(|count| count.to_string())
            .unwrap_or_default(),
        directory = try_quote(&directory.to_string_lossy())?,
        environment = try_join(environment.iter().map(String::as_str))?,
        setup = setup.join("\n"),
        command = try_join(command.iter().map(String::as_str))?,
    ))
}

fn drop_privileges(guest: &Guest) -> Vec<String> {
    if !guest.is_unprivileged() {
        return Vec::new();
    }
    let mut words = vec![
        SETPRIV_PATH.to_owned(),
        format!("--reuid={USER}"),
        format!("--regid={USER}"),
        "--clear-groups".to_owned(),
    ];
    if !guest.caps.is_empty() {
        let add = |name: &String| format!("+{}", name.to_lowercase().trim_start_matches("cap_"));
        let caps = guest.caps.iter().map(add).collect::<Vec<_>>().join(",");
        words.extend([
            format!("--inh-caps={caps}"),
            format!("--ambient-caps={caps}"),
        ]);
    }
    words
}
