//! `backup`: copies one version of the catalog with its files, while loads go on.

use std::{fs, path::Path};

use itertools::Itertools;

use crate::{
    catalog::Catalog,
    engine::Engine,
    error::{Error, Result},
    parallel,
    storage::{Folder, sync_path},
};

impl Engine {
    /// Makes `home` a state folder of its own, with every copied file checked. Counts files and bytes.
    pub fn backup(&self, home: &Path) -> Result<(u64, u64)> {
        let _pin = self.folder.pin()?;
        let (from, to) = (self.folder.data(), Folder::data_in(home));
        fs::create_dir_all(&to).map_err(Error::io("create", &to))?;
        self.catalog.copy_into(home)?;

        let mut copy = Catalog::read_only(home).read()?;
        let files: Vec<_> = copy.file_names()?.iter().map(|name| copy.file(name, &to)).try_collect()?;
        parallel::map(&files, true, |file| {
            let original = from.join(&file.name);
            let copied = fs::copy(&original, &file.path).and_then(|_| sync_path(&file.path));
            copied.map_err(Error::io("copy", &original))?;
            file.verify().map_err(|_| Error::Damaged {
                path: original,
                cause: "its copy is not what was written".to_owned(),
            })
        })?;
        for folder in [&to, home] {
            sync_path(folder).map_err(Error::io("sync", folder))?;
        }
        Ok((files.len() as u64, files.iter().map(|file| file.bytes()).sum()))
    }
}
