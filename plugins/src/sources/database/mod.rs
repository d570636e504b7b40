//! Sources that read a database: whole, by a delta field, or from PostgreSQL's log.

mod binding;
mod cdc;
mod check;
mod collect;
mod described;
mod generic;
mod layout;
mod postgres;
mod pushdown;
mod query;
mod reader;
mod sqlite;
mod stretches;

use std::{collections::BTreeMap, path::Path};

pub use binding::Databases;
pub use cdc::Backlog;
pub use check::check;
pub use described::FIELDS_FILE;
use engine::{
    Error, Result,
    source::{Intake, Positions, Source, Tracking, Wanted},
};
use layout::Layout;
use reader::{Reader, Select};
use stretches::Stretches;

use super::{SourceDef, settings::Binding, shape::Shape};
use crate::connection::{Connection, postgres::Purpose};

struct DatabaseSource {
    def: SourceDef,
    shape: Shape,
}

pub fn open(def: &SourceDef, name: &str, _: &Path, _: bool) -> Box<dyn Source> {
    Box::new(DatabaseSource { def: def.clone(), shape: Shape::new(name, def) })
}

impl DatabaseSource {
    /// Reads what the load wants, by any means but the log.
    fn read(&self, binding: &Binding, intake: &dyn Intake) -> Result<stretches::Read> {
        let relation = query::relation(&self.def, intake.variables())?;
        let reader: Box<dyn Reader> = match &binding.connection {
            Connection::Postgres(server) => {
                let session = server.connect(Purpose::Reading, intake.cancel())?;
                Box::new(postgres::Table::open(session, &relation)?)
            }
            Connection::Sqlite(file) => Box::new(sqlite::Table::open(file, &relation, intake.cancel())?),
        };
        let layout = Layout::new(&self.def, &self.shape, &relation, reader.schema(), intake)?;
        let delta_field = self.def.delta_field.as_ref().and_then(|name| layout.field(name));
        let select = Select {
            conditions: intake.conditions(),
            order: delta_field
                .filter(|_| intake.limit().is_none() && !binding.has_one_row_for_each_key(&layout)),
            limit: intake.limit(),
        };
        match (delta_field, intake.wanted()) {
            (None, _) | (_, Wanted::Everything) => {
                Stretches::write(intake, |stretches| reader.read(&layout, &select, stretches))
            }
            (Some(field), _) => generic::delta(&self.def, &*reader, &layout, field, select, intake),
        }
    }
}

impl Source for DatabaseSource {
    fn load(&self, intake: &mut dyn Intake) -> Result<()> {
        let binding = self.def.binding()?;
        let read = match &binding.connection {
            Connection::Postgres(server) if self.def.cdc && intake.wanted() != Wanted::Everything => {
                cdc::read(&self.def, &self.shape, server, intake)?
            }
            _ => self.read(binding, intake)?,
        };
        if read.deliver(intake)? {
            Ok(())
        } else {
            self.def.check_fresh(intake, &format!("`{}`", self.shape.name))
        }
    }

    fn load_replacement(&self, _: &Path, _: &mut dyn Intake) -> Result<()> {
        Err(Error::refused(
            format!("`{}` reads a database, so no file can take the place of its request", self.shape.name),
            "correct the rows in the database and load again; `mode: repeat` fetches the last delta anew",
        ))
    }

    fn can_repeat(&self, _: &BTreeMap<String, String>) -> bool {
        !self.def.cdc
    }

    fn tracking(&self) -> Tracking {
        match self.def.cdc || self.def.delta_field.is_some() {
            true => Tracking::Position { rewinds: !self.def.cdc },
            false => Tracking::None,
        }
    }

    fn committed(&self, positions: &Positions<'_>, forgotten: Option<&str>) -> Result<()> {
        cdc::release(&self.def, positions, forgotten)
    }
}
