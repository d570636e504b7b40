//! Lists objects by the start of their keys.

use std::io;

use object_store::list::{PaginatedListOptions, PaginatedListStore};

use super::bucket::{Bucket, Object};

#[derive(Debug, Default)]
pub struct Listing {
    pub objects: Vec<Object>,
    /// Their keys, with no slash at the end.
    pub folders: Vec<String>,
}

impl Bucket {
    /// What starts with `prefix`, up to the next slash.
    pub fn list_level(&self, prefix: &str) -> io::Result<Listing> {
        self.list_pages(prefix, Some("/"))
    }

    /// The objects that start with `prefix`, at any depth. The empty object `a/` that a console makes to
    /// stand for a folder comes as `a`, where [`Self::find`] has none.
    pub fn list_all(&self, prefix: &str) -> io::Result<Vec<Object>> {
        Ok(self.list_pages(prefix, None)?.objects)
    }

    fn list_pages(&self, prefix: &str, delimiter: Option<&'static str>) -> io::Result<Listing> {
        let (mut listing, mut page_token) = (Listing::default(), None);
        loop {
            let options = PaginatedListOptions {
                delimiter: delimiter.map(Into::into),
                page_token,
                ..Default::default()
            };
            let start = (!prefix.is_empty()).then(|| prefix.to_owned());
            let page =
                self.call(|client| async move { client.list_paginated(start.as_deref(), options).await })?;
            let objects = page.result.objects.into_iter().map(Object::from);
            listing.objects.extend(objects.filter(|object| object.key.starts_with(prefix)));
            listing.folders.extend(page.result.common_prefixes.into_iter().map(String::from));
            page_token = page.page_token.filter(|token| !token.is_empty());
            if page_token.is_none() {
                return Ok(listing);
            }
        }
    }
}
