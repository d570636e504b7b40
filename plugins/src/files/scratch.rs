//! Files with no name: no other user can open one, and it goes with the process however that ends.

use std::{
    fs::File,
    os::fd::AsRawFd,
    path::{Path, PathBuf},
};

use engine::{Error, Result};

/// On the disk of the project's data, if there is one, as the system's temporary folder may be memory.
pub fn create(project: Option<&Path>) -> Result<File> {
    let folder = project.map(|project| project.join(".deltachain")).filter(|state| state.is_dir());
    let folder = folder.unwrap_or_else(std::env::temp_dir);
    tempfile::tempfile_in(&folder).map_err(Error::io("write to", folder))
}

/// By which this process can open it again, for as long as it is open.
pub fn path(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}
