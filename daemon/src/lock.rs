//! The project's lock. Its holder is the one process that writes; the system frees it when that ends.

use std::{
    fs::{File, TryLockError},
    os::unix::fs::FileExt,
};

use crate::{
    failure::{Failure, Result},
    home::Home,
};

pub struct Lock(File);

impl Lock {
    /// `None` if another process has it.
    pub fn try_take(home: &Home, daemon: bool) -> Result<Option<Self>> {
        home.make_state()?;
        let path = home.lock();
        let file = File::options()
            .create(true)
            .write(true)
            .truncate(false)
            .open(&path)
            .map_err(Failure::io("open", &path))?;
        match file.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Ok(None),
            Err(TryLockError::Error(cause)) => return Err(Failure::io("lock", &path)(cause)),
        }
        // Only for messages, so a full disk does not keep out the command that would free it.
        let holder = format!("{} {}\n", if daemon { "daemon" } else { "command" }, std::process::id());
        let _ = file.set_len(0).and_then(|()| file.write_all_at(holder.as_bytes(), 0));
        Ok(Some(Self(file)))
    }

    /// Who has it, as in `daemon 4711`.
    pub fn holder(home: &Home) -> String {
        std::fs::read_to_string(home.lock()).unwrap_or_default().trim().to_owned()
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        let _ = self.0.set_len(0);
    }
}
