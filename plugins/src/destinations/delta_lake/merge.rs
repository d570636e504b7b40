//! Finds the files that hold changed keys, and writes their other rows anew.

use std::{collections::HashSet, fs::File, sync::Arc};

use delta_kernel::{
    FilteredEngineData, SnapshotRef,
    expressions::{Expression, Predicate, Scalar},
    scan::state::ScanFile,
};
use engine::{
    Error, Result,
    arrow::{
        array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch},
        compute::{filter_record_batch, max, max_string_view, min, min_string_view},
        datatypes::{DataType, Date32Type, Int64Type},
    },
    destination::{Field, Shipment},
    parquet::arrow::{ProjectionMask, arrow_reader::ParquetRecordBatchReaderBuilder},
};
use itertools::Itertools;

use super::{
    Lake,
    columns::{Fitting, as_fields, declared, hashes},
    files::NewFiles,
};

const BATCH_ROWS: usize = 8192;
/// With more ranges of keys than this, it is quicker to look into every file.
const MAX_RANGES: usize = 64;

impl Lake {
    /// The table's files that may hold rows of `predicate`: as the log lists them, and one by one.
    pub(super) fn files(
        &self,
        snapshot: &SnapshotRef,
        predicate: Option<Predicate>,
    ) -> Result<Vec<(FilteredEngineData, Vec<ScanFile>)>> {
        let scan = self
            .checked(Arc::clone(snapshot).scan_builder().with_predicate(predicate.map(Arc::new)).build())?;
        let listings = self.checked(scan.scan_metadata(&*self.kernel))?.map(|listing| {
            let listing = listing?;
            let files = listing.visit_scan_files(Vec::new(), Vec::push)?;
            Ok::<_, delta_kernel::KernelError>((listing.scan_files, files))
        });
        self.checked(listings.collect())
    }

    /// Gives the files that `new` takes the place of.
    pub(super) fn keep_unchanged(
        &self,
        snapshot: &SnapshotRef,
        shipment: &Shipment<'_>,
        fitting: &Fitting<'_>,
        new: &mut NewFiles<'_>,
    ) -> Result<Vec<FilteredEngineData>> {
        let key = shipment.key.iter().map(|&index| &shipment.fields[index]).collect_vec();
        let (mut changed, mut ranges) = (HashSet::new(), Vec::new());
        for images in shipment.upserts_and_removals() {
            let images = images?;
            let columns = shipment.key.iter().map(|&index| Arc::clone(&images.columns[index])).collect_vec();
            changed.extend(hashes(&columns)?);
            ranges.push(key.first().and_then(|field| range(field, &columns[0])));
        }
        let is_as_declared = |field: &&Field| {
            snapshot
                .schema()
                .field(&field.column)
                .is_some_and(|own| own.data_type() == declared(field).data_type())
        };
        let prunes = ranges.len() <= MAX_RANGES && key.first().is_some_and(is_as_declared);
        let predicate =
            ranges.into_iter().collect::<Option<Vec<_>>>().filter(|_| prunes).map(Predicate::or_from);
        // With no key, the table has one row, and every change is of that.
        let stays = |rows: &RecordBatch| -> Result<BooleanArray> {
            let keys = hashes(&as_fields(rows, key.iter().copied())?)?;
            Ok((0..rows.num_rows())
                .map(|row| Some(keys.get(row).is_some_and(|key| !changed.contains(key))))
                .collect())
        };

        let mut replaced = Vec::new();
        for (listing, files) in self.files(snapshot, predicate)? {
            let (listed, mut selected) = listing.into_parts();
            selected.resize(listed.len(), true);
            for (is_hit, file) in selected.iter_mut().filter(|selected| **selected).zip(&files) {
                let mut keys = self.read(file, Some(&key))?.map(|rows| stays(&rows?));
                *is_hit = keys
                    .find(|stays| !stays.as_ref().is_ok_and(|stays| stays.false_count() == 0))
                    .transpose()?
                    .is_some();
                if *is_hit {
                    for rows in self.read(file, None)? {
                        let rows = rows?;
                        new.push(fitting.of_file(&filter_record_batch(&rows, &stays(&rows)?)?)?)?;
                    }
                }
            }
            replaced.push(self.checked(FilteredEngineData::try_new(listed, selected))?);
        }
        Ok(replaced)
    }

    fn read(
        &self,
        file: &ScanFile,
        only: Option<&[&Field]>,
    ) -> Result<impl Iterator<Item = Result<RecordBatch>>> {
        if file.dv_info.has_vector() {
            return Err(self.refusal("somebody has deleted rows from it"));
        }
        let path = self.checked(self.url.join(&file.path))?.to_file_path().unwrap_or_default();
        let opened = File::open(&path).map_err(Error::io("read", &path))?;
        let builder = self.checked(ParquetRecordBatchReaderBuilder::try_new(opened))?;
        let is_wanted = |name: &str| {
            only.is_none_or(|key| key.iter().any(|field| field.column.to_lowercase() == name.to_lowercase()))
        };
        let wanted = builder.schema().fields().iter().positions(|field| is_wanted(field.name()));
        let projection = ProjectionMask::roots(builder.parquet_schema(), wanted);
        let reader = self.checked(builder.with_projection(projection).with_batch_size(BATCH_ROWS).build())?;
        Ok(reader.map(|rows| self.checked(rows)))
    }
}

/// A condition that all of `values` meet, by which the log's statistics rule files out.
fn range(field: &Field, values: &ArrayRef) -> Option<Predicate> {
    let [lowest, highest]: [Scalar; 2] = match values.data_type() {
        _ if values.null_count() > 0 => return None,
        DataType::Int64 => {
            [min(values.as_primitive::<Int64Type>())?, max(values.as_primitive::<Int64Type>())?]
                .map(Scalar::Long)
        }
        DataType::Date32 => {
            [min(values.as_primitive::<Date32Type>())?, max(values.as_primitive::<Date32Type>())?]
                .map(Scalar::Date)
        }
        DataType::Utf8View => {
            [min_string_view(values.as_string_view())?, max_string_view(values.as_string_view())?]
                .map(Scalar::from)
        }
        _ => return None,
    };
    let column = || Expression::column([field.column.as_str()]);
    Some(Predicate::and(column().ge(lowest), column().le(highest)))
}
