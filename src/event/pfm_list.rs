//! `--pfm-events`: lists in libpfm4's full syntax.

use std::ops::Deref;

use super::arrange::{check_count, check_length};
use super::catalog::Catalog;
use super::fault::{Fault, Resolved, shorten};
use super::group;
use super::pfm::{HOW_TO_INSTALL, encoding};
use super::syntax::parse_foreign_list;
use crate::model::error::{Error, ErrorKind, Result};
use crate::model::event::{Event, Group};
use crate::model::explanation::Remedy;
use crate::sys::libpfm::Libpfm;

pub(super) fn library() -> Result<impl Deref<Target = Libpfm>> {
    Libpfm::get().ok_or_else(|| {
        let message = format!("cannot load libpfm.so.4; {HOW_TO_INSTALL}");
        Error::new(ErrorKind::Unsupported, message)
    })
}

impl Catalog {
    /// The events of a list in libpfm4's syntax.
    pub fn parse_pfm(&self, list: &str) -> Result<Vec<Event>> {
        check_length(list)?;
        let library = library()?;
        self.pfm_list(&library, list)
            .map_err(|fault| fault.into_error(list))
    }

    fn pfm_list<'a>(&self, library: &Libpfm, list: &'a str) -> Resolved<'a, Vec<Event>> {
        let mut events = Vec::new();
        for names in parse_foreign_list(list)? {
            check_count(events.len() + names.len())?;
            let members = names.into_iter().map(|name| self.pfm_event(library, name));
            let mut members = members.collect::<Resolved<Vec<_>>>()?;
            let (id, weak) = (self.new_group_id(), false);
            group::bind(&mut members, Group { id, weak });
            events.append(&mut members);
        }
        Ok(events)
    }

    fn pfm_event<'a>(&self, library: &Libpfm, name: &'a str) -> Resolved<'a, Event> {
        let attr = library.encode(name).map_err(|reason| {
            let shown = shorten(name);
            let message = format!("libpfm4 refuses '{shown}': {reason}");
            Fault::with_remedy(name, message, Remedy::ListPfmEvents)
        })?;
        let event = self.on_its_pmu(encoding(&attr))?;
        Ok(Event {
            name: name.to_owned(),
            ..event
        })
    }
}
