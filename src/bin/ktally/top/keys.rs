//! What each key does. Pure.

use ktally::By;
use ktally::view::{Period, Sort, View};
use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::outline::Outline;
use super::player::Jump;
use super::table::Table;

const MAX_FILTER_BYTES: usize = 256;

/// What the loop has to do after a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Action {
    Draw,
    /// The view has changed.
    Rebuild,
    /// In a recording.
    Jump(Jump),
    Clear,
    Suspend,
    Quit,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Mode {
    #[default]
    Table,
    Filter,
    Help,
}

#[derive(Debug, Default)]
pub(super) struct Controls {
    pub view: View,
    pub outline: Outline,
    pub mode: Mode,
    pub paused: bool,
    /// Shown until the next key.
    pub notices: Vec<String>,
    /// The first row on the screen, and how many fit.
    pub offset: usize,
    pub page: usize,
}

impl Controls {
    pub fn new(view: View, outline: Outline) -> Self {
        Self {
            view,
            outline,
            ..Self::default()
        }
    }

    pub fn needs_processes(&self) -> bool {
        self.view.query.by.needs_processes() || !self.outline.with_processes.is_empty()
    }

    /// Keeps the last few, so that they leave room for the table.
    pub fn add_notices(&mut self, notices: Vec<String>) {
        const MOST: usize = 4;
        if !notices.is_empty() {
            self.notices.extend(notices);
            self.notices
                .drain(..self.notices.len().saturating_sub(MOST));
        }
    }

    pub fn selected_index(&self, table: &Table) -> Option<usize> {
        let selected = self.outline.selected.as_ref()?;
        table.rows.iter().position(|row| row.path == *selected)
    }

    pub fn press(&mut self, key: KeyEvent, table: Option<&Table>) -> Action {
        self.notices.clear();
        if key.modifiers.contains(KeyModifiers::CONTROL) {
            return match key.code {
                KeyCode::Char('c') => Action::Quit,
                KeyCode::Char('z') => Action::Suspend,
                KeyCode::Char('l') => Action::Clear,
                KeyCode::Char('h') => self.press(KeyCode::Backspace.into(), table),
                _ => Action::Draw,
            };
        }
        match (self.mode, key.code, table) {
            (Mode::Help, ..) => self.mode = Mode::Table,
            (Mode::Filter, code, _) => self.edit_filter(code),
            (Mode::Table, KeyCode::Char('q'), _) => return Action::Quit,
            (Mode::Table, code, Some(table)) => return self.command(code, table),
            (Mode::Table, ..) => {}
        }
        Action::Rebuild
    }

    fn edit_filter(&mut self, code: KeyCode) {
        let filter = &mut self.outline.filter;
        match code {
            KeyCode::Char(c) if !c.is_control() && filter.len() < MAX_FILTER_BYTES => {
                filter.push(c)
            }
            KeyCode::Backspace => drop(filter.pop()),
            KeyCode::Esc => (*filter, self.mode) = (String::new(), Mode::Table),
            KeyCode::Enter => self.mode = Mode::Table,
            _ => {}
        }
    }

    fn command(&mut self, code: KeyCode, table: &Table) -> Action {
        use KeyCode::{Char, Down, End, Enter, Esc, F, Home, Left, PageDown, PageUp, Right, Up};
        let page = self.page.max(1) as isize;
        let (view, outline) = (&mut self.view, &mut self.outline);
        match code {
            Down | Char('j') => return self.move_by(1, table),
            Up | Char('k') => return self.move_by(-1, table),
            PageDown => return self.move_by(page, table),
            PageUp => return self.move_by(-page, table),
            End | Char('G') => return self.move_by(isize::MAX, table),
            Home | Char('g') => return self.move_by(isize::MIN, table),
            Enter | Char(' ') => self.fold(table, |open| !open),
            Right | Char('+') => self.fold(table, |_| true),
            Left | Char('-') => self.fold(table, |_| false),
            Char('>' | 's') => view.sort = next(sorts(table), view.sort),
            Char('<' | 'S') => view.sort = next(sorts(table).rev(), view.sort),
            Char('r') => view.reversed ^= true,
            Char('b') => {
                view.query.by = next(By::ALL.iter().copied(), view.query.by);
                outline.with_processes.clear();
            }
            Char('t') => {
                (outline.tree, outline.toggled) = (!outline.tree, Default::default());
                outline.with_processes.clear();
            }
            Char('c') => {
                view.period = next([Period::Interval, Period::Total].into_iter(), view.period)
            }
            Char('p') => self.paused ^= true,
            Char(',') => return Action::Jump(Jump::Frames(-1)),
            Char('.') => return Action::Jump(Jump::Frames(1)),
            Char('[') => return Action::Jump(Jump::Seconds(-60)),
            Char(']') => return Action::Jump(Jump::Seconds(60)),
            Char('{') => return Action::Jump(Jump::Seconds(-3600)),
            Char('}') => return Action::Jump(Jump::Seconds(3600)),
            Char('w') => return Action::Jump(Jump::Peak),
            Char('$') => return Action::Jump(Jump::Tenths(10)),
            Char(digit @ '0'..='9') => return Action::Jump(Jump::Tenths(digit as u8 - b'0')),
            Char('/') => self.mode = Mode::Filter,
            Char('?' | 'h') | F(1) => self.mode = Mode::Help,
            Esc => (outline.filter, outline.selected) = (String::new(), None),
            _ => return Action::Draw,
        }
        Action::Rebuild
    }

    fn move_by(&mut self, rows: isize, table: &Table) -> Action {
        let to = match self.selected_index(table) {
            Some(from) => from.saturating_add_signed(rows),
            None => 0_usize.saturating_add_signed(rows).saturating_sub(1),
        };
        let row = table.rows.get(to).or(table.rows.last());
        self.outline.selected = row.map(|row| row.path.clone());
        Action::Rebuild
    }

    /// Opens or folds the selected row. Folding one that is not open folds the row around it.
    fn fold(&mut self, table: &Table, open: impl Fn(bool) -> bool) {
        let Some(row) = self.selected_index(table).map(|at| &table.rows[at]) else {
            return;
        };
        let was_open = row.open == Some(true);
        if !was_open && !open(false) && row.depth() > 0 {
            let outer = &row.path[..row.depth()];
            self.outline.set_open(outer, false);
            self.outline.selected = Some(outer.to_vec());
        } else if row.open.is_some() {
            self.outline.set_open(&row.path, open(was_open));
        } else if open(false) && row.can_open_into_processes() {
            self.outline.with_processes.insert(row.path.clone());
        }
    }
}

fn sorts(table: &Table) -> impl DoubleEndedIterator<Item = Sort> + Clone {
    let columns = table.shown.iter().map(|&at| Sort::Column(at));
    [Sort::Name].into_iter().chain(columns)
}

/// The choice after `current`, or else the first.
fn next<T: Copy + PartialEq>(mut choices: impl Iterator<Item = T> + Clone, current: T) -> T {
    let after = choices.clone().skip_while(|&c| c != current).nth(1);
    after.or(choices.next()).unwrap_or(current)
}
