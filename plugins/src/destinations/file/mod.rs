//! Files. Each is written under a hidden name, and gets its own by one rename.
//!
//! The hidden file is there before the engine notes the shipment. So for a shipment that the engine
//! knows, a missing hidden file means that it has arrived, even if its receiver has taken it away.

mod text;
mod write;

use std::{
    fs::{self, File},
    io::{self, ErrorKind},
    path::{Path, PathBuf},
};

use engine::{
    Error, Problem, Result, Template, Variables,
    destination::{Cargo, Destination, Holding, Label, Shipment},
};
use itertools::Itertools;
#[cfg(feature = "delta-lake")]
pub use write::parquet;

use super::{
    DestinationDef,
    naming::{MODE_COLUMN, path},
};

pub struct Files<'a> {
    def: &'a DestinationDef,
    root: &'a Path,
    /// Starts the names of its hidden files.
    hidden: String,
    /// From the root, with this run's variables.
    path: String,
    /// Whether the first delta under this name may go without a number.
    is_fresh: bool,
    prepared: Label,
}

impl<'a> Files<'a> {
    pub fn new(
        def: &'a DestinationDef,
        name: &str,
        file: &Template,
        root: &'a Path,
        variables: &dyn Variables,
    ) -> Result<Self> {
        let owner = twox_hash::XxHash3_128::oneshot(format!("{}/{name}", root.display()).as_bytes()) as u32;
        let (hidden, path) = (format!(".deltachain-{owner:08x}-"), path(file, variables)?);
        Ok(Self { def, root, hidden, path, is_fresh: file.moves(), prepared: Label::default() })
    }

    /// The name's two parts, between which a delta's number goes.
    fn parts(&self) -> (&str, &str) {
        let packed = [".gz", ".zst"].iter().find_map(|end| self.path.strip_suffix(end)).unwrap_or(&self.path);
        self.path.split_at(packed.len() - Path::new(packed).extension().map_or(0, |end| end.len() + 1))
    }

    fn free_name(&self, label: &Label) -> Result<String> {
        let (stem, extension) = self.parts();
        let numbered = format!("{stem}_{:08}{extension}", label.request.0);
        let names = self.is_fresh.then(|| self.path.clone()).into_iter().chain([numbered.clone()]);
        names.into_iter().find(|name| !self.root.join(name).exists()).ok_or_else(|| {
            Error::refused(
                format!("{numbered} is there already, and a delta never overwrites"),
                "it stems from another project, or from before a restore; move those files away",
            )
        })
    }

    /// Gives the shipment's hidden file its name, unless it has it already.
    fn publish(&self, label: &Label) -> Result<()> {
        let Some(path) = label.file.as_ref().map(|file| self.root.join(file)) else { return Ok(()) };
        // The start of its name changes if the project is moved.
        let ending = format!("-{}.part", label.token);
        let published = files_beside(&path, |name| name.ends_with(&ending)).and_then(|drafts| {
            drafts.iter().try_for_each(|draft| fs::rename(draft, &path).and_then(|()| sync_folder_of(&path)))
        });
        published.map_err(Error::io("write", path))
    }
}

fn files_beside(path: &Path, wanted: impl Fn(&str) -> bool) -> io::Result<Vec<PathBuf>> {
    match fs::read_dir(path.with_file_name("")) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        entries => entries?
            .filter_ok(|entry| wanted(&entry.file_name().to_string_lossy()))
            .map_ok(|entry| entry.path())
            .collect(),
    }
}

fn sync_folder_of(path: &Path) -> io::Result<()> {
    engine::sync_path(&path.with_file_name(""))
}

impl Destination for Files<'_> {
    fn open(&mut self, latest: Option<&Label>) -> Result<Holding> {
        let Some(latest) = latest else { return Ok(Holding::default()) };
        self.publish(latest)?;
        self.is_fresh &= latest.file.as_ref().is_none_or(|last| !last.starts_with(self.parts().0));
        Ok(Holding { token: Some(latest.token.clone()), has_rows: true })
    }

    fn prepare(&mut self, shipment: &Shipment<'_>) -> Result<Option<String>> {
        let file = match shipment.cargo {
            Cargo::Whole => self.path.clone(),
            Cargo::Changes => self.free_name(&shipment.label)?,
            Cargo::Nothing => return Ok(None),
        };
        let path = self.root.join(&file);
        if path.is_dir() {
            return Err(Error::refused(format!("{file} is a folder"), "give `file` the name of a file"));
        }
        let draft = path.with_file_name(format!("{}{}.part", self.hidden, shipment.label.token));
        let create = || {
            fs::create_dir_all(path.with_file_name(""))?;
            // Those of exports that ended before the engine knew of them.
            files_beside(&path, |name| name.starts_with(&self.hidden))?
                .iter()
                .try_for_each(fs::remove_file)?;
            let file = File::create(&draft)?;
            sync_folder_of(&path).map(|()| file)
        };
        let written = write::write(self.def, shipment, &create().map_err(Error::io("write", &path))?, &path);
        written.inspect_err(|_| drop(fs::remove_file(&draft)))?;
        self.prepared = Label { file: Some(file), ..shipment.label.clone() };
        Ok(self.prepared.file.clone())
    }

    fn commit(self: Box<Self>) -> Result<()> {
        self.publish(&self.prepared)
    }

    fn equals(&mut self, _: &Shipment<'_>) -> Result<bool> {
        Err(Problem::new("files are not read back").into())
    }
}
