//! Destinations: their definitions, and the writers that take the engine's shipments.

mod definition;
#[cfg(feature = "delta-lake")]
mod delta_lake;
mod file;
mod naming;
mod postgres;
mod sqlite;
mod table;

use std::path::Path;

pub use definition::DestinationDef;
use engine::{Context, Problem, Result, destination::Destination};

use crate::connection::{Connection, Connections};

impl DestinationDef {
    /// The writer for a definition that has passed its checks.
    pub(crate) fn open<'a>(
        &'a self,
        name: &str,
        root: &'a Path,
        connections: &'a Connections,
        context: Context<'a>,
    ) -> Result<Box<dyn Destination + 'a>> {
        if let Some(file) = &self.file {
            return Ok(Box::new(file::Files::new(self, name, file, root, context)?));
        }
        #[cfg(feature = "delta-lake")]
        if let Some(folder) = &self.delta_lake {
            return Ok(Box::new(delta_lake::Lake::new(root, folder)?));
        }
        let Some((connection, table)) = self.connection.as_ref().zip(self.table.as_ref()) else {
            return Err(Problem::new(format!("`{name}` does not say where its rows go")).into());
        };
        Ok(match connections.get(connection)? {
            Connection::Postgres(server) => {
                Box::new(postgres::Mirror::connect(server, table, context.cancel)?)
            }
            Connection::Sqlite(file) => Box::new(sqlite::Mirror::connect(file, table, context.cancel)?),
        })
    }
}
