//! The list in perf's layout.

use std::io::{self, Write};

use super::Args;
use super::selection::Selection;
use ktally::Name;
use ktally::event::Listed;

/// The column of an event's kind.
const KIND_COLUMN: usize = 53;
const INDENT: &str = "       ";
const DEFAULT_WIDTH: usize = 80;

pub(super) fn write(out: &mut impl Write, selection: &Selection, args: &Args) -> io::Result<()> {
    let terminal = rustix::termios::tcgetwinsize(io::stdout()).ok();
    let columns = terminal.filter(|size| args.output.is_none() && size.ws_col > 0);
    let mut page = Page {
        out,
        args,
        width: columns.map_or(DEFAULT_WIDTH, |size| size.ws_col.into()),
    };
    let mut topic = "";
    for event in &selection.events {
        if event.topic != topic {
            topic = &event.topic;
            page.heading(topic)?;
        }
        page.event(event)?;
    }
    if !selection.metrics.is_empty() || !selection.groups.is_empty() {
        page.heading("Metric Groups")?;
    }
    for group in &selection.groups {
        writeln!(page.out, "{}", safe(group))?;
    }
    for (group, metrics) in selection.metrics_by_group() {
        page.heading(group)?;
        for metric in metrics {
            writeln!(page.out, "  {}", safe(&metric.name))?;
            page.description(&metric.description)?;
            if args.details {
                page.bracketed(&metric.formula)?;
            }
        }
    }
    Ok(())
}

/// For shell completion.
pub(super) fn write_names(out: &mut impl Write, selection: &Selection) -> io::Result<()> {
    let events = selection.events.iter();
    // The forms of raw events and breakpoints are not names.
    let events = events.filter(|event| !event.name.contains(['<', '=']) && event.name != "rNNN");
    let names = events.flat_map(|event| std::iter::once(&event.name).chain(&event.aliases));
    let metrics = selection.metrics.iter().map(|metric| &metric.name);
    for name in names.chain(metrics).chain(&selection.groups) {
        write!(out, "{} ", safe(name))?;
    }
    writeln!(out)
}

struct Page<'a, W> {
    out: &'a mut W,
    args: &'a Args,
    width: usize,
}

impl<W: Write> Page<'_, W> {
    fn heading(&mut self, heading: &str) -> io::Result<()> {
        match heading {
            "" => writeln!(self.out),
            _ => writeln!(self.out, "\n{}:", safe(heading)),
        }
    }

    fn event(&mut self, event: &Listed) -> io::Result<()> {
        let mut names = format!("  {}", event.name);
        names.extend(event.aliases.iter().flat_map(|alias| [" OR ", alias]));
        // As in perf, a heading stands for the kind. Scripts count every name that has a kind after it.
        let (names, kind) = (safe(&names), event.kind);
        match kind.is_empty() || !event.topic.is_empty() {
            true => writeln!(self.out, "{names}")?,
            false => writeln!(self.out, "{names:0$} [{kind}]", KIND_COLUMN - 1)?,
        }
        let text = match self.args.long_desc {
            true => &event.long,
            false => &event.brief,
        };
        if text.is_empty() || event.pmu.is_empty() {
            self.description(text)?;
        } else {
            let text = text.trim_end_matches('.');
            self.description(&format!("{text}. Unit: {}", event.pmu))?;
        }
        if self.args.details && !event.encoding.is_empty() {
            writeln!(self.out, "{INDENT} {}", safe(&event.encoding))?;
        }
        Ok(())
    }

    fn description(&mut self, text: &str) -> io::Result<()> {
        if self.args.no_desc || text.is_empty() {
            return Ok(());
        }
        self.bracketed(text)
    }

    /// Writes `text` between brackets, wrapped at blanks.
    fn bracketed(&mut self, text: &str) -> io::Result<()> {
        let mut line = format!("{INDENT}[");
        let mut separator = "";
        for word in text.split_whitespace() {
            if !separator.is_empty() && line.len() + word.len() + 2 > self.width {
                writeln!(self.out, "{}", safe(&line))?;
                line.replace_range(.., INDENT);
            }
            line.extend([separator, word]);
            separator = " ";
        }
        writeln!(self.out, "{}]", safe(&line))
    }
}

/// Makes text from a vendor's table safe for a terminal, since that file is not trusted.
fn safe(text: &str) -> Name {
    text.into()
}
