//! `s3://bucket/key`

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::problem::Problem;

const SCHEME: &str = "s3://";

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Address {
    pub bucket: String,
    /// As it was written, with no slash at either end. It may be empty.
    pub key: String,
}

impl Address {
    /// `None` if the text does not start with `s3://`.
    pub fn parse(text: &str) -> Option<Result<Self, Problem>> {
        let (scheme, rest) = text.trim().split_at_checked(SCHEME.len())?;
        scheme.eq_ignore_ascii_case(SCHEME).then(|| {
            let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
            let key = key.trim_matches('/');
            let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "-._".contains(letter);
            if bucket.is_empty() || !bucket.chars().all(is_plain) {
                // The text is not repeated, as it may hold a key.
                return Err(Problem::new("after s3:// must stand the name of a bucket").help(
                    "write s3://BUCKET/PATH; a server goes in `storage` as `endpoint`, and keys in \
                     AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
                ));
            }
            match object_store::path::Path::parse(key) {
                Ok(_) => Ok(Self { bucket: bucket.to_owned(), key: key.to_owned() }),
                Err(_) => Err(Problem::new(format!("`{key}` is no path in a bucket"))
                    .help("leave out `.`, `..`, double slashes and control characters")),
            }
        })
    }

    #[must_use]
    pub fn join(&self, name: &str) -> Self {
        let key = if self.key.is_empty() { name.to_owned() } else { format!("{}/{name}", self.key) };
        Self { bucket: self.bucket.clone(), key }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{SCHEME}{}", self.bucket)?;
        if self.key.is_empty() { Ok(()) } else { write!(f, "/{}", self.key) }
    }
}
