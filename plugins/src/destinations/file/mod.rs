//! Files. Each is prepared out of its receiver's sight, and then appears whole, once.

mod bucket;
mod folder;
mod place;
mod text;
mod write;

use std::path::Path;

use bucket::RemoteFile;
use engine::{
    Context, Error, Problem, Result, Template,
    destination::{Cargo, Destination, Holding, Label, Shipment},
    s3::Service,
};
use folder::LocalFile;
use place::{Draft, Place};
#[cfg(feature = "delta-lake")]
pub use write::parquet;

use super::{
    DestinationDef,
    naming::{MODE_COLUMN, path},
};
use crate::files::address;

pub struct Files<'a> {
    def: &'a DestinationDef,
    root: &'a Path,
    s3: &'a Service,
    /// Of its drafts.
    owner: u32,
    /// From the root or on S3, with this run's variables.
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
        context: Context<'a>,
    ) -> Result<Self> {
        let owner = twox_hash::XxHash3_128::oneshot(format!("{}/{name}", root.display()).as_bytes()) as u32;
        let (path, s3) = (path(file, context.variables)?, &context.model.s3);
        Ok(Self { def, root, s3, owner, path, is_fresh: file.moves(), prepared: Label::default() })
    }

    fn place(&self, file: &str) -> Result<Box<dyn Place>> {
        Ok(match address(file)? {
            Some(address) => Box::new(RemoteFile::new(address, self.s3)?),
            None => Box::new(LocalFile { name: file.to_owned(), path: self.root.join(file) }),
        })
    }

    /// The name's two parts, between which a delta's number goes.
    fn parts(&self) -> (&str, &str) {
        let packed = [".gz", ".zst"].iter().find_map(|end| self.path.strip_suffix(end)).unwrap_or(&self.path);
        self.path.split_at(packed.len() - Path::new(packed).extension().map_or(0, |end| end.len() + 1))
    }

    fn free_name(&self, label: &Label) -> Result<String> {
        let (stem, extension) = self.parts();
        let numbered = format!("{stem}_{:08}{extension}", label.request.0);
        for name in self.is_fresh.then(|| self.path.clone()).into_iter().chain([numbered.clone()]) {
            if !self.place(&name)?.is_taken()? {
                return Ok(name);
            }
        }
        Err(Error::refused(
            format!("{numbered} is there already, and a delta never overwrites"),
            "it stems from another project, or from before a restore; move those files away",
        ))
    }
}

impl Destination for Files<'_> {
    fn finish(&self, label: &Label) -> Result<bool> {
        let Some(file) = &label.file else { return Ok(true) };
        self.place(file)?.publish(Draft { owner: self.owner, token: &label.token })
    }

    fn open(&mut self, latest: Option<&Label>) -> Result<Holding> {
        let Some(latest) = latest else { return Ok(Holding::default()) };
        self.is_fresh &= latest.file.as_ref().is_none_or(|last| !last.starts_with(self.parts().0));
        Ok(Holding { token: Some(latest.token.clone()), has_rows: true })
    }

    fn prepare(&mut self, shipment: &Shipment<'_>) -> Result<Option<String>> {
        let file = match shipment.cargo {
            Cargo::Whole => self.path.clone(),
            Cargo::Changes => self.free_name(&shipment.label)?,
            Cargo::Nothing => return Ok(None),
        };
        let draft = Draft { owner: self.owner, token: &shipment.label.token };
        self.place(&file)?
            .prepare(draft, shipment.cargo, &|out, path| write::write(self.def, shipment, out, path))?;
        self.prepared = Label { file: Some(file), ..shipment.label.clone() };
        Ok(self.prepared.file.clone())
    }

    fn commit(self: Box<Self>) -> Result<()> {
        let lost = || Error::refused(format!("the export to {} was given up", self.path), "run it again");
        self.finish(&self.prepared)?.then_some(()).ok_or_else(lost)
    }

    fn equals(&mut self, _: &Shipment<'_>) -> Result<bool> {
        Err(Problem::new("files are not read back").into())
    }
}
