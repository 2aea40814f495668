//! Draws a table on the terminal.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::Paragraph;
use unicode_width::UnicodeWidthStr;

use super::keys::{Controls, Mode};
use super::table::{GRAPH_LENGTH, Row, Table};
use super::text::{self, ESTIMATE, NUMBER_WIDTH};
use super::timeline::Timeline;
use crate::wall_clock;
use ktally::GroupKey;
use ktally::metric::Level;
use ktally::view::{Sort, View};

const HELP: &str = include_str!("help.txt");
const HINTS: &str = "q quit  ? help  < > sort  / filter  b group  t tree  c cumulative  p pause";
const REPLAY_HINTS: &str =
    "q quit  ? help  p play  , . step  [ ] minute  { } hour  0-9 $ jump  w peak";
const MIN_NAME_WIDTH: usize = 20;
const MIN_GRAPH_WIDTH: usize = 5;

#[derive(Debug)]
pub(super) struct Screen<'a> {
    pub table: &'a Table,
    /// The notice of a flag that has matched nothing yet.
    pub unmatched: Option<String>,
    /// Only in a replay.
    pub timeline: Option<Timeline<'a>>,
}

/// The widths of what fits on the screen.
struct Widths {
    name: usize,
    graph: usize,
    /// Each column's index and width.
    columns: Vec<(usize, usize)>,
}

impl Screen<'_> {
    pub fn draw(&self, frame: &mut Frame, controls: &mut Controls) {
        if controls.mode == Mode::Help {
            return frame.render_widget(Paragraph::new(HELP), frame.area());
        }
        let width = usize::from(frame.area().width);
        let mut notes = self.notes(controls, width);
        notes.extend(
            self.timeline
                .iter()
                .flat_map(|timeline| timeline.lines(width)),
        );
        let heights = [1, 1].map(Constraint::Length).into_iter().chain([
            Constraint::Fill(1),
            Constraint::Length(notes.len() as u16),
            Constraint::Length(1),
        ]);
        let [title, header, body, below, footer] = Layout::vertical(heights).areas(frame.area());
        let widths = self.widths(&controls.view, width);
        frame.render_widget(self.title(controls), title);
        frame.render_widget(self.header(&controls.view, &widths), header);
        self.draw_rows(frame, body, controls, &widths);
        frame.render_widget(Paragraph::new(notes), below);
        let hints = match controls.mode {
            Mode::Filter => {
                let prompt = format!(
                    "filter (Enter keeps, Esc clears): {}",
                    controls.outline.filter
                );
                frame.set_cursor_position((prompt.width().min(width) as u16, footer.y));
                Line::from(prompt)
            }
            _ if self.timeline.is_some() => Line::from(REPLAY_HINTS).dim(),
            _ => Line::from(HINTS).dim(),
        };
        frame.render_widget(hints, footer);
    }

    fn title(&self, controls: &Controls) -> Line<'static> {
        let mut spans = vec!["ktally ".bold()];
        if self.timeline.is_some() {
            spans.push(
                format!("{} ", wall_clock::local(self.table.time))
                    .cyan()
                    .bold(),
            );
        }
        if controls.paused {
            spans.extend(["PAUSED".yellow().reversed(), " ".into()]);
        }
        spans.push(format!(" {}", text::summary(self.table, &controls.view)).into());
        Line::from(spans)
    }

    /// The lines under the table: what was lost, notices, and the selected row in full.
    fn notes(&self, controls: &Controls, width: usize) -> Vec<Line<'static>> {
        let mut notes: Vec<_> =
            (text::losses(self.table).map(|loss| Line::from(loss).red())).collect();
        let estimates = text::estimates(self.table, &controls.view);
        notes.extend(estimates.map(|note| Line::from(format!("{ESTIMATE} {note}")).yellow()));
        let notices = controls.notices.iter().chain(&self.unmatched);
        notes.extend(notices.map(|notice| Line::from(notice.clone()).yellow()));
        if controls.mode == Mode::Table && !controls.outline.filter.is_empty() {
            let filter = &controls.outline.filter;
            notes.push(Line::from(format!("filter: {filter} (Esc clears)")).yellow());
        }
        if let Some(at) = controls.selected_index(self.table) {
            let row = &self.table.rows[at];
            let (cgroup, image) = &row.busiest;
            let lines = [
                format!("{}  {image}", row.key().label()),
                text::shorten_ids(&cgroup.text()),
            ];
            let lines = lines.into_iter().chain(text::waits(row));
            notes.extend(lines.map(|line| Line::from(text::elide(&line, width)).cyan()));
        }
        notes
    }

    /// Names get what they need before the graph grows. Columns go from the right, if they must.
    fn widths(&self, view: &View, width: usize) -> Widths {
        let list = &view.columns.list;
        let width_of = |at: usize| list[at].title(view.period).width().max(NUMBER_WIDTH);
        let mut columns: Vec<_> = (self.table.shown.iter().map(|&at| (at, width_of(at)))).collect();
        let room = |columns: &[(usize, usize)]| {
            width.saturating_sub(columns.iter().map(|(_, width)| width + 1).sum())
        };
        while room(&columns) < MIN_NAME_WIDTH {
            let may_go = |at: usize| at > 0 && view.sort != Sort::Column(at);
            let candidates = (0..columns.len()).filter(|&place| may_go(columns[place].0));
            match candidates.max_by_key(|&place| (!list[columns[place].0].requested, place)) {
                Some(place) => columns.remove(place),
                None => break,
            };
        }
        let room = room(&columns);
        let wanted = self.table.rows.iter().map(|row| {
            let (before, after) = decoration(row);
            before.width() + text::shorten_ids(&row.label()).width() + after.width()
        });
        let wanted = wanted.fold(MIN_NAME_WIDTH, usize::max);
        let graph = match room.saturating_sub(MIN_NAME_WIDTH + 1) {
            ..MIN_GRAPH_WIDTH => 0,
            _ => (room.saturating_sub(wanted + 1)).clamp(
                MIN_GRAPH_WIDTH.max(room / 5).min(GRAPH_LENGTH),
                GRAPH_LENGTH,
            ),
        };
        let graph = graph.min(room.saturating_sub(MIN_NAME_WIDTH + 1));
        let name = room - graph - graph.min(1);
        Widths {
            name,
            graph,
            columns,
        }
    }

    fn header(&self, view: &View, widths: &Widths) -> Line<'static> {
        let style = |sort| match view.sort == sort {
            true => Style::new().cyan().bold(),
            false => Style::new(),
        };
        let name = pad(&format!("  {}", text::name_title(view)), widths.name);
        let graph = if widths.graph < 7 { "HIST" } else { "HISTORY" };
        let mut spans = vec![Span::styled(name, style(Sort::Name))];
        if widths.graph > 0 {
            spans.push(format!(" {graph:>0$}", widths.graph).into());
        }
        for &(at, width) in &widths.columns {
            let arrow = match (view.sort == Sort::Column(at), view.reversed) {
                (false, _) => "",
                (true, false) => "▼",
                (true, true) => "▲",
            };
            let title = format!("{arrow}{}", view.columns.list[at].title(view.period));
            let title = format!("{title:>0$}", width + 1);
            spans.push(Span::styled(title, style(Sort::Column(at))));
        }
        Line::from(spans).reversed()
    }

    fn draw_rows(&self, frame: &mut Frame, area: Rect, controls: &mut Controls, widths: &Widths) {
        let (rows, page) = (&self.table.rows, usize::from(area.height));
        let selected = controls.selected_index(self.table);
        let offset = selected.map_or(0, |at| {
            controls.offset.max((at + 1).saturating_sub(page)).min(at)
        });
        (controls.offset, controls.page) = (offset.min(rows.len().saturating_sub(page)), page);
        for ((at, row), area) in rows
            .iter()
            .enumerate()
            .skip(controls.offset)
            .zip(area.rows())
        {
            let mut line = line(row, &controls.view, widths);
            if matches!(row.key(), GroupKey::Idle | GroupKey::Other) {
                line = line.dim();
            }
            // Only the name: reversed, the graph would hang upside down.
            if selected == Some(at) {
                line.spans[0].style = Style::new().reversed();
            }
            frame.render_widget(line, area);
        }
    }
}

fn line(row: &Row, view: &View, widths: &Widths) -> Line<'static> {
    let (before, after) = decoration(row);
    let room = widths.name.saturating_sub(before.width() + after.width());
    let name = format!(
        "{before}{}{after}",
        text::elide(&text::shorten_ids(&row.label()), room)
    );
    let name = Span::from(pad(&name, widths.name));
    let mut spans = vec![if row.finished { name.dim() } else { name }];
    if widths.graph > 0 {
        let history = if *row.key() == GroupKey::Idle {
            &[]
        } else {
            &row.history[..]
        };
        spans.push(format!(" {}", text::graph(history, widths.graph)).green());
    }
    spans.extend(widths.columns.iter().map(|&(at, width)| {
        let (cell, decimals) = (row.cells[at], view.columns.list[at].decimals);
        let number = cell.number.map(|number| text::compact(number, decimals));
        let number = match number {
            Some(number) if cell.is_estimate() => format!("{ESTIMATE}{number}"),
            number => number.unwrap_or(text::BLANK.into()),
        };
        format!("{number:>0$}", width + 1).fg(colour(cell.level))
    }));
    Line::from(spans)
}

/// What stands before and after a row's name.
fn decoration(row: &Row) -> (String, &'static str) {
    let fold = row.open.map_or(' ', |open| if open { '▾' } else { '▸' });
    let mark = if row.finished { text::FINISHED } else { "" };
    (format!("{}{fold} ", "  ".repeat(row.depth())), mark)
}

fn pad(text: &str, width: usize) -> String {
    let text = text::elide(text, width);
    let padding = " ".repeat(width.saturating_sub(text.width()));
    text + &padding
}

fn colour(level: Level) -> Color {
    match level {
        Level::Plain | Level::Green => Color::Reset,
        Level::Yellow => Color::Yellow,
        Level::Magenta => Color::Magenta,
        Level::Red => Color::Red,
    }
}
