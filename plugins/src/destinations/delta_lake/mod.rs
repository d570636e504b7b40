//! A Delta Lake table in a folder. A shipment is one commit, which holds its label as application versions.

mod columns;
mod files;
mod merge;

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use columns::{Fitting, hashes};
use delta_kernel::{
    KernelError, Snapshot, SnapshotRef,
    committer::FileSystemCommitter,
    engine::arrow_data::ArrowEngineData,
    object_store::local::LocalFileSystem,
    schema::StructType,
    transaction::{CommitResult, Transaction, UpdateTableOperation, create_table::create_table},
};
use delta_kernel_default_engine::{DefaultEngine, executor::tokio::TokioMultiThreadExecutor};
use engine::{
    Error, Result,
    destination::{Cargo, Destination, Holding, Label, Shipment},
};
use files::NewFiles;
use url::Url;

const WRITER: &str = concat!("deltachain/", env!("CARGO_PKG_VERSION"));
const REQUEST: &str = "deltachain";
const TOKEN: &str = "deltachain.token";
/// Readers replay the log from the last checkpoint.
const CHECKPOINT_EVERY: u64 = 20;

pub struct Lake {
    /// As the project spells it.
    name: String,
    folder: PathBuf,
    url: Url,
    kernel: Arc<DefaultEngine<TokioMultiThreadExecutor>>,
    prepared: Option<Transaction>,
    /// `None` until there is a table.
    snapshot: Option<SnapshotRef>,
}

impl Lake {
    pub fn new(root: &Path, name: &str) -> Result<Self> {
        let folder = root.join(name);
        let folder = fs::create_dir_all(&folder)
            .and_then(|()| folder.canonicalize())
            .map_err(Error::io("create", name))?;
        let url = Url::from_directory_path(&folder)
            .map_err(|()| Error::refused(format!("{name} has no URL"), "give `delta_lake` another folder"))?;
        let executor = Arc::new(TokioMultiThreadExecutor::new(tokio::runtime::Handle::current()));
        let kernel =
            DefaultEngine::builder(Arc::new(LocalFileSystem::new())).with_task_executor(executor).build();
        Ok(Self {
            name: name.to_owned(),
            folder,
            url,
            kernel: Arc::new(kernel),
            prepared: None,
            snapshot: None,
        })
    }

    fn checked<T>(&self, result: Result<T, impl Into<KernelError>>) -> Result<T> {
        result.map_err(|cause| self.refusal(cause.into()))
    }

    fn refusal(&self, reason: impl std::fmt::Display) -> Error {
        Error::refused(
            format!("the Delta table {}: {reason}", self.name),
            "put that right and run again; if the folder is moved away, the table is made and filled anew",
        )
    }

    fn latest(&self) -> Result<SnapshotRef> {
        self.checked(Snapshot::builder_for(&self.url).build(&*self.kernel))
    }

    /// The library renames a commit into place, but does not sync it.
    fn settle<T>(&self, result: CommitResult<T>) -> Result<u64> {
        let CommitResult::Committed(done) = result else {
            return Err(self.refusal("the commit failed, or another writer came first"));
        };
        let (version, log) = (done.commit_version(), self.folder.join("_delta_log"));
        for path in [log.join(format!("{version:020}.json")), log, self.folder.clone()] {
            engine::sync_path(&path).map_err(Error::io("sync", path))?;
        }
        Ok(version)
    }

    fn create(&self, shipment: &Shipment<'_>) -> Result<SnapshotRef> {
        let schema =
            Arc::new(self.checked(StructType::try_new(shipment.fields.iter().map(columns::declared)))?);
        let creation = create_table(&self.url, schema, WRITER, true)
            .build(&*self.kernel, Box::new(FileSystemCommitter::new()));
        self.settle(self.checked(creation.and_then(|creation| creation.commit(&*self.kernel)))?)?;
        self.latest()
    }

    fn begin(&self, snapshot: &SnapshotRef, shipment: &Shipment<'_>) -> Result<Transaction> {
        let operation = if shipment.cargo == Cargo::Changes {
            UpdateTableOperation::Merge
        } else {
            UpdateTableOperation::Write
        };
        let token = shipment.label.token.parse().map_err(|cause| self.refusal(cause))?;
        let mut update = (Arc::clone(snapshot).update_table(operation, WRITER, true))
            .with_transaction_id(REQUEST, shipment.label.request.0)
            .with_transaction_id(TOKEN, token);
        for field in columns::missing(&self.name, &snapshot.schema(), shipment)? {
            update = update.add_column(field);
        }
        self.checked(update.build(&*self.kernel, Box::new(FileSystemCommitter::new())))
    }
}

impl Destination for Lake {
    fn open(&mut self, _: Option<&Label>) -> Result<Holding> {
        let is_commit = |entry: fs::DirEntry| entry.path().extension().is_some_and(|end| end == "json");
        if !fs::read_dir(self.folder.join("_delta_log")).into_iter().flatten().flatten().any(is_commit) {
            return Ok(Holding::default());
        }
        let snapshot = self.latest()?;
        let token = self.checked(snapshot.get_app_id_version(TOKEN, &*self.kernel))?;
        let has_rows = self.files(&snapshot, None)?.iter().any(|(_, files)| !files.is_empty());
        self.snapshot = Some(snapshot);
        Ok(Holding { token: token.map(|token| token.to_string()), has_rows })
    }

    fn prepare(&mut self, shipment: &Shipment<'_>) -> Result<Option<String>> {
        let snapshot = self.snapshot.clone().map_or_else(|| self.create(shipment), Ok)?;
        let mut transaction = self.begin(&snapshot, shipment)?;
        let mut new = NewFiles::new(self, &transaction, &shipment.label)?;
        let fitting = Fitting::new(new.schema(), shipment);
        let replaced = match shipment.cargo {
            Cargo::Whole => self.files(&snapshot, None)?.into_iter().map(|(listing, _)| listing).collect(),
            Cargo::Changes => self.keep_unchanged(&snapshot, shipment, &fitting, &mut new)?,
            Cargo::Nothing => Vec::new(),
        };
        for images in shipment.upserts_and_removals() {
            new.push(fitting.staying(&images?)?)?;
        }
        new.finish()?.into_iter().for_each(|added| transaction.add_files(added));
        replaced.into_iter().for_each(|listing| transaction.remove_files(listing));
        self.prepared = Some(transaction);
        Ok(None)
    }

    fn commit(mut self: Box<Self>) -> Result<()> {
        let Some(transaction) = self.prepared.take() else { return Ok(()) };
        if self.settle(self.checked(transaction.commit(&*self.kernel))?)?.is_multiple_of(CHECKPOINT_EVERY) {
            self.checked(self.latest()?.checkpoint(&*self.kernel, None))?;
        }
        Ok(())
    }

    fn equals(&mut self, whole: &Shipment<'_>) -> Result<bool> {
        let (snapshot, mut sum) = (self.latest()?, 0_u128);
        columns::missing(&self.name, &snapshot.schema(), whole)?;
        for images in whole.images() {
            sum = hashes(&images?.columns)?.into_iter().fold(sum, u128::wrapping_add);
        }
        let scan = self.checked(snapshot.scan_builder().build())?;
        for rows in self.checked(scan.execute(self.kernel.clone()))? {
            let rows = self.checked(rows.and_then(ArrowEngineData::try_from_engine_data))?;
            let columns = columns::as_fields(rows.record_batch(), whole.fields.iter())?;
            sum = hashes(&columns)?.into_iter().fold(sum, u128::wrapping_sub);
        }
        Ok(sum == 0)
    }
}
