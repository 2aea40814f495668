//! From the commands as typed to what is run.

use std::ffi::{CString, OsStr, OsString};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use anyhow::{Result, ensure};

use super::args::Args;
use super::parameters::Setting;
use super::shell;
use super::streams::{self, Redirections};
use crate::process::workload::Workload;
use ktally::Name;

const MAX_COMMANDS: usize = 1000;

pub(super) struct Command {
    /// What the user calls it.
    pub name: Name,
    pub line: Name,
    pub setting: Setting,
    /// The command that it is compared with, unless the baseline comes from a file.
    pub baseline: Option<usize>,
    /// Not empty.
    pub argv: Vec<CString>,
    pub redirections: Redirections,
    pub setup: Option<Hook>,
    pub prepare: Option<Hook>,
    pub conclude: Option<Hook>,
    pub cleanup: Option<Hook>,
}

impl Command {
    pub fn shares_setup_with(&self, other: &Self) -> bool {
        let [own, other] = [self, other].map(|c| c.setup.as_ref().map(|hook| &hook.line));
        own == other
    }
}

/// A shell command that is not measured.
pub(super) struct Hook {
    pub line: Name,
    pub workload: Workload,
}

pub(super) struct Commands {
    pub measured: Vec<Command>,
    /// The shell whose start is part of every measured run.
    pub shell: Option<Name>,
    pub stdio: Arc<[OwnedFd; 3]>,
    pub warnings: Vec<String>,
}

/// A command with its parameters filled in.
struct Draft<'a> {
    line: OsString,
    name: OsString,
    setting: &'a Setting,
    baseline: Option<usize>,
}

impl Commands {
    pub fn new(args: &Args) -> Result<Self> {
        let flags = &args.running;
        let (settings, no_setting) = (
            Setting::all(&args.parameters, MAX_COMMANDS)?,
            Setting::default(),
        );
        let reference = flags.reference.as_ref().map(|line| Draft {
            line: line.clone(),
            name: flags.reference_name.as_ref().unwrap_or(line).clone(),
            setting: &no_setting,
            baseline: None,
        });
        let drafts: Vec<_> = reference
            .into_iter()
            .chain(drafts(args, &settings)?)
            .collect();
        let lines: Vec<_> = drafts.iter().map(|draft| &*draft.line).collect();
        let shell = shell::choose(flags, &lines);
        let mut commands = Self {
            measured: Vec::new(),
            shell: shell.map(|shell| shell.as_bytes().into()),
            stdio: streams::usual(flags.shows_output())?.into(),
            warnings: Vec::new(),
        };
        for (index, draft) in drafts.iter().enumerate() {
            let own = |flag: &str, given: &[OsString]| {
                let (times, count) = (given.len(), drafts.len());
                ensure!(
                    times <= 1 || times == count,
                    "--{flag} is given {times} times; give it once, or once for each of the {count} commands"
                );
                let template = given.get(index).or(given.first());
                let filled = template.map(|template| draft.setting.fill(template));
                ensure!(
                    filled
                        .as_ref()
                        .is_none_or(|text| settings[0].fill(text) == *text)
                        || !draft.setting.0.is_empty(),
                    "--{flag} has a parameter, for which --reference has no value; give it once for each of the {count} commands, first for the reference"
                );
                Ok(filled)
            };
            let hook = |flag, given| commands.hook(own(flag, given)?, shell);
            let (input, output) = (own("input", &flags.input)?, own("output", &flags.output)?);
            let command = Command {
                name: draft.name.as_bytes().into(),
                line: draft.line.as_bytes().into(),
                setting: draft.setting.clone(),
                baseline: draft.baseline,
                argv: shell::words(&draft.line, shell)?,
                redirections: Redirections::new(input, output)?,
                setup: hook("setup", &flags.setup)?,
                prepare: hook("prepare", &flags.prepare)?,
                conclude: hook("conclude", &flags.conclude)?,
                cleanup: hook("cleanup", &flags.cleanup)?,
            };
            commands.measured.push(command);
            commands.warnings.extend(shell::check(&draft.line, shell)?);
        }
        if flags.input.is_empty() && streams::has_unread_input() {
            let note = "the commands' input was empty; to give them some, use --input FILE";
            commands.warnings.push(note.into());
        }
        Ok(commands)
    }

    /// An empty one is none, so that a command can go without.
    fn hook(&self, line: Option<OsString>, shell: Option<&OsStr>) -> Result<Option<Hook>> {
        let Some(line) = line.filter(|line| !line.as_bytes().trim_ascii().is_empty()) else {
            return Ok(None);
        };
        let argv = shell::words(&line, shell.or(Some(shell::DEFAULT.as_ref())))?;
        Ok(Some(Hook {
            line: line.as_bytes().into(),
            workload: Workload::with_stdio(argv, Some(self.stdio.clone()))?,
        }))
    }

    /// True if one command's setup could undo another's.
    pub fn setups_differ(&self) -> bool {
        (self.measured.iter()).any(|command| !command.shares_setup_with(&self.measured[0]))
    }
}

/// Each command with each setting.
fn drafts<'a>(args: &Args, settings: &'a [Setting]) -> Result<Vec<Draft<'a>>> {
    let (templates, names) = (&args.commands, &args.running.command_name);
    let count = templates.len() * settings.len();
    ensure!(
        count <= MAX_COMMANDS,
        "at most {MAX_COMMANDS} commands can be compared"
    );
    ensure!(
        names.len() <= count,
        "there are more names (-n) than commands"
    );
    let draft = |index: usize| {
        let (template, setting) = (index % templates.len(), &settings[index / templates.len()]);
        let name = match names.len() > templates.len() {
            true => names.get(index).map(|name| setting.fill(name)),
            false => names.get(template).map(|name| setting.label(name)),
        };
        Draft {
            line: setting.fill(&templates[template]),
            name: name.unwrap_or_else(|| setting.label(&templates[template])),
            setting,
            baseline: match templates.len() {
                _ if args.running.reference.is_some() => Some(0),
                1 => (index > 0).then_some(0),
                // Only commands with the same values do the same job.
                _ => (template > 0).then_some(index - template),
            },
        }
    };
    Ok((0..count).map(draft).collect())
}
