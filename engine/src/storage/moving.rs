//! Brings data files from one shelf to another.

use std::{collections::HashSet, path::Path, sync::Arc};

use super::{
    claim::Claim,
    file::DataFile,
    folder::strays,
    shelf::Shelf,
    whereabouts::{CATALOG, resolve},
};
use crate::{
    error::{Error, Result},
    parallel,
};

/// Tells whether the shelf has a claim on it already.
pub fn check_vacant(home: &Path, shelf: &Shelf, files: &[Arc<DataFile>], takes_over: bool) -> Result<bool> {
    let foreign = || {
        Error::refused(
            format!("{shelf} holds the data files of another project"),
            "give this project a `url` of its own",
        )
    };
    if let Shelf::Folder(folder) = shelf
        && let Some(state) = folder.canonicalize().ok().as_deref().and_then(Path::parent)
        && state.join(CATALOG).exists()
        && home.canonicalize().is_ok_and(|home| home != state)
    {
        return Err(foreign());
    }
    let (known, is_ours) =
        (files.iter().map(|file| file.name.clone()).collect(), takes_over || *shelf == resolve(home, None));
    match Claim::on(shelf) {
        Ok(Some(_)) | Err(Error::Refused { .. }) if is_ours => Ok(true),
        Ok(Some(claim)) if claim.is_of(home) => Ok(true),
        Ok(Some(claim)) => Err(claim.refusal(shelf)),
        Ok(None) if is_ours || strays(shelf, &known)?.is_empty() => Ok(false),
        Ok(None) => Err(foreign()),
        Err(other) => Err(other),
    }
}

/// Puts on a shelf those of `files` that it lacks, and then a new claim of the project in `home`.
pub fn fill(home: &Path, shelf: &Shelf, files: &[Arc<DataFile>], takes_over: bool) -> Result<Claim> {
    if !check_vacant(home, shelf, files, takes_over)? {
        // It keeps others out meanwhile.
        Claim::new(home)?.put_on(shelf, false)?;
    }
    copy(files, shelf)?;
    let claim = Claim::new(home)?;
    claim.put_on(shelf, true).map(|()| claim)
}

/// Every byte is checked: of a file that is copied, and of one that is there already.
pub fn copy(files: &[Arc<DataFile>], to: &Shelf) -> Result<()> {
    let there: HashSet<String> = to.list().map_err(Error::io("list", to.to_string()))?.into_iter().collect();
    parallel::map(files, true, |file| {
        if there.contains(&file.name) && file.read_whole(to).is_ok() {
            return Ok(());
        }
        to.write(&file.name, file.read_whole(&file.shelf)?, true)
            .map_err(Error::io("write", to.path(&file.name)))
    })?;
    to.sync().map_err(Error::io("sync", to.to_string()))
}

/// Empties a shelf that the data has left, unless it is another's, or the present one under another name.
pub fn vacate(home: &Path, old: Option<&Shelf>, present: &Shelf) -> Result<()> {
    let shelf = resolve(home, old);
    let is_ours = match (Claim::on(&shelf)?, Claim::on(present)?) {
        (_, None) => false,
        (Some(claim), Some(present)) => (old.is_none() || claim.is_of(home)) && claim != present,
        (None, _) => old.is_none(),
    };
    if is_ours {
        let names = [strays(&shelf, &HashSet::new())?, vec![Claim::FILE.to_owned()]];
        let removed = names.iter().try_for_each(|names| shelf.remove(names));
        removed.map_err(Error::io("remove the old files in", shelf.to_string()))?;
    }
    Ok(())
}
