//! The secret that opens the monitor. It is kept in a file, so that a restart signs nobody out.

use std::{
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::{MetadataExt, OpenOptionsExt},
    path::Path,
};

use subtle::ConstantTimeEq;

use crate::{
    failure::{Failure, Result},
    home::Home,
};

const DIGITS: usize = 64;

pub struct Token(String);

impl Token {
    /// The project's token. A new one replaces any that is missing, damaged, or open to other users.
    pub fn of(home: &Home) -> Result<Self> {
        let path = home.token();
        let is_private = path.metadata().is_ok_and(|file| file.mode() & 0o077 == 0);
        let kept = fs::read_to_string(&path).unwrap_or_default().trim().to_owned();
        if is_private && kept.len() == DIGITS && kept.bytes().all(|digit| digit.is_ascii_hexdigit()) {
            return Ok(Self(kept));
        }
        let token = Self(format!("{:032x}{:032x}", rand::random::<u128>(), rand::random::<u128>()));
        token.save(&path).map_err(Failure::io("write", &path))?;
        Ok(token)
    }

    fn save(&self, path: &Path) -> io::Result<()> {
        let _ = fs::remove_file(path);
        writeln!(File::options().write(true).create_new(true).mode(0o600).open(path)?, "{}", self.0)
    }

    /// Takes the same time wherever the two differ.
    pub fn is(&self, offered: &str) -> bool {
        self.0.as_bytes().ct_eq(offered.trim().as_bytes()).into()
    }

    pub fn reveal(&self) -> &str {
        &self.0
    }
}
