//! Destinations: their definitions, and the writers that take the engine's shipments.

mod definition;
#[cfg(feature = "delta-lake")]
mod delta_lake;
mod file;
mod postgres;
mod sqlite;
mod table;

pub use definition::DestinationDef;
use engine::{Context, Problem, Result, destination::Destination};

use crate::{Warehouse, connection::Connection};

impl DestinationDef {
    /// The writer for a definition that has passed its checks.
    pub(crate) fn open<'a>(
        &'a self,
        name: &str,
        warehouse: &'a Warehouse,
        context: Context<'a>,
    ) -> Result<Box<dyn Destination + 'a>> {
        if let Some(file) = &self.file {
            return Ok(Box::new(file::Files::new(self, name, file, warehouse.root(), context.variables)?));
        }
        #[cfg(feature = "delta-lake")]
        if let Some(folder) = &self.delta_lake {
            return Ok(Box::new(delta_lake::Lake::new(warehouse.root(), folder)?));
        }
        let Some((connection, table)) = self.connection.as_ref().zip(self.table.as_ref()) else {
            return Err(Problem::new(format!("`{name}` does not say where its rows go")).into());
        };
        Ok(match warehouse.connections.get(connection)? {
            Connection::Postgres(server) => {
                Box::new(postgres::Mirror::connect(server, table, context.cancel)?)
            }
            Connection::Sqlite(file) => Box::new(sqlite::Mirror::connect(file, table, context.cancel)?),
        })
    }
}
