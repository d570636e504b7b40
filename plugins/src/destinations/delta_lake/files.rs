//! Writes rows to the table's folder. They are part of the table only once a commit names them.

use std::{fs::File, sync::Arc};

use chrono::Utc;
use delta_kernel::{
    EngineData, FileMeta,
    engine::arrow_conversion::TryIntoArrow,
    table_features::ColumnMappingMode,
    transaction::{BoundWriteContext, Transaction},
};
use delta_kernel_default_engine::{build_add_file_metadata, parquet::DataFileMetadata, stats::collect_stats};
use engine::{
    Error, Result,
    arrow::{
        array::RecordBatch,
        compute::concat_batches,
        datatypes::{Schema, SchemaRef},
    },
    destination::Label,
};

use super::Lake;
use crate::destinations::file::parquet;

/// A change rewrites the whole file that it is in, so files stay small. This is their size in memory.
const FILE_BYTES: usize = 64 << 20;

pub struct NewFiles<'a> {
    lake: &'a Lake,
    context: BoundWriteContext,
    schema: SchemaRef,
    token: &'a str,
    pending: Vec<RecordBatch>,
    pending_bytes: usize,
    added: Vec<Box<dyn EngineData>>,
}

impl<'a> NewFiles<'a> {
    pub fn new(lake: &'a Lake, transaction: &Transaction, label: &'a Label) -> Result<Self> {
        let is_partitioned = !transaction.logical_partition_columns().is_empty();
        let context = transaction.write_state().and_then(|state| state.write_context_builder().build());
        if is_partitioned
            || context.as_ref().is_ok_and(|context| context.column_mapping_mode() != ColumnMappingMode::None)
        {
            return Err(lake.refusal("it has partitions or column mapping, which deltachain does not write"));
        }
        let context = lake.checked(context)?;
        let schema: Schema = context.physical_data_schema().as_ref().try_into_arrow()?;
        let (pending, pending_bytes, added) = Default::default();
        Ok(Self {
            lake,
            context,
            schema: Arc::new(schema),
            token: &label.token,
            pending,
            pending_bytes,
            added,
        })
    }

    pub fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    pub fn push(&mut self, rows: RecordBatch) -> Result<()> {
        self.pending_bytes += rows.get_array_memory_size();
        self.pending.push(rows);
        if self.pending_bytes >= FILE_BYTES { self.write() } else { Ok(()) }
    }

    fn write(&mut self) -> Result<()> {
        let (lake, rows) = (self.lake, concat_batches(&self.schema, &std::mem::take(&mut self.pending))?);
        self.pending_bytes = 0;
        if rows.num_rows() == 0 {
            return Ok(());
        }
        let name = format!("part-{}-{:05}.parquet", self.token, self.added.len());
        let path = lake.folder.join(&name);
        let file = File::create_new(&path).map_err(Error::io("write", &path))?;
        parquet(self.schema(), [Ok(rows.clone())].into_iter(), &file, &path)?;
        let size = file.sync_all().and_then(|()| file.metadata()).map_err(Error::io("write", &path))?.len();

        let stats = collect_stats(&rows, self.context.stats_columns(), self.context.physical_data_schema());
        let file = FileMeta::new(lake.checked(lake.url.join(&name))?, Utc::now().timestamp_millis(), size);
        let added = stats
            .and_then(|stats| build_add_file_metadata(DataFileMetadata::new(file, stats), &self.context));
        self.added.push(lake.checked(added)?);
        Ok(())
    }

    /// Gives what the commit needs to know of each file.
    pub fn finish(mut self) -> Result<Vec<Box<dyn EngineData>>> {
        self.write()?;
        let folder = &self.lake.folder;
        engine::sync_path(folder).map_err(Error::io("sync", folder))?;
        Ok(self.added)
    }
}
