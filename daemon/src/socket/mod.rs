//! The socket `.deltachain/daemon.sock`: HTTP and JSON, served by whoever holds the project's lock.

mod client;
mod push;
mod routes;
mod server;

use std::{
    fs::File,
    io,
    os::fd::AsRawFd,
    path::{Path, PathBuf},
};

pub use client::{Answer, ask, is_served};
pub use routes::Routes;
pub use server::Server;

/// The system takes about this many bytes as the address of a socket.
const LONGEST_ADDRESS: usize = 100;

/// A name for a socket that is short enough, however deep its folder lies.
struct Address {
    path: PathBuf,
    _folder: Option<File>,
}

impl Address {
    fn of(socket: &Path) -> io::Result<Self> {
        match (socket.parent(), socket.file_name()) {
            (Some(folder), Some(name)) if socket.as_os_str().len() > LONGEST_ADDRESS => {
                let folder = File::open(folder)?;
                Ok(Self {
                    path: Path::new("/proc/self/fd").join(folder.as_raw_fd().to_string()).join(name),
                    _folder: Some(folder),
                })
            }
            _ => Ok(Self { path: socket.to_owned(), _folder: None }),
        }
    }
}
