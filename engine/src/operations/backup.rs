//! `backup`: copies one version of the catalog with its files, while loads go on.

use std::{fs, path::Path, sync::Arc};

use crate::{
    catalog::Catalog,
    context::Context,
    engine::Engine,
    error::{Error, Result},
    storage::{Shelf, Whereabouts, copy, fill, resolve, sync_path},
};

impl Engine {
    /// Makes `home` a state folder of its own, with every copied file checked. The files go there too,
    /// unless there is a `url` for them. Counts files and bytes.
    pub fn backup(&self, context: Context<'_>, home: &Path, url: Option<&str>) -> Result<(u64, u64)> {
        let _pin = self.folder.pin()?;
        let at = match url.map(|url| Shelf::parse(url, &context.model.s3)).transpose()? {
            // The copy's folder may have another name by the time it is read.
            Some(Shelf::Folder(folder)) => {
                Some(Shelf::Folder(std::path::absolute(&folder).map_err(Error::io("find", folder))?))
            }
            other => other,
        };
        let (local, wanted) = (resolve(home, None).path(""), context.model.storage.as_ref());
        fs::create_dir_all(&local).map_err(Error::io("create", &local))?;
        self.catalog.copy_into(home)?;

        let files = Catalog::read_only(home).read()?.files(&Arc::new(self.folder.shelf(wanted)?))?;
        let claim = match &at {
            Some(shelf) => fill(home, shelf, &files, false).map(Some)?,
            None => copy(&files, &resolve(home, None)).map(|()| None)?,
        };
        if at.is_some() || wanted.is_some() {
            Whereabouts { at, claim, despite: vec![wanted.cloned()], left: Vec::new() }.write(home)?;
        }
        sync_path(home).map_err(Error::io("sync", home))?;
        Ok((files.len() as u64, files.iter().map(|file| file.bytes()).sum()))
    }
}
