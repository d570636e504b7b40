//! Accepts connections for as long as this process holds the lock.

use std::{
    fs::{self, Permissions},
    io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use tokio::{
    net::UnixListener,
    sync::{RwLock, RwLockWriteGuard},
    task::JoinHandle,
};

use super::{Address, Routes};
use crate::{
    failure::{Failure, Result},
    host::Host,
    http,
};

const MAX_CONNECTIONS: u32 = 1024;

/// Dropping it takes the socket away.
pub struct Server {
    path: PathBuf,
    /// Each connection holds it for reading.
    door: Arc<RwLock<()>>,
    accepting: JoinHandle<()>,
}

impl Server {
    pub fn start(host: Arc<Host>, routes: Routes) -> Result<Self> {
        let path = host.home.socket();
        let listener = bind(&path).map_err(Failure::io("listen on", &path))?;
        let door = Arc::new(RwLock::with_max_readers((), MAX_CONNECTIONS));
        let accepting = tokio::spawn(http::accept(listener, routes.serving(host), Arc::clone(&door)));
        Ok(Self { path, door, accepting })
    }

    /// Waits for the open connections to end. New ones wait until the result is dropped.
    pub async fn close_door(&self) -> RwLockWriteGuard<'_, ()> {
        self.door.write().await
    }

    pub fn stop(&self) {
        self.accepting.abort();
        let _ = fs::remove_file(&self.path);
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stop();
    }
}

/// The socket gets its name only once it has its mode, and so also replaces a stale one.
fn bind(path: &Path) -> io::Result<UnixListener> {
    let draft = path.with_extension("new");
    let _ = fs::remove_file(&draft);
    let address = Address::of(&draft)?;
    let listener = UnixListener::bind(&address.path)?;
    fs::set_permissions(&draft, Permissions::from_mode(0o600))?;
    fs::rename(&draft, path)?;
    Ok(listener)
}
