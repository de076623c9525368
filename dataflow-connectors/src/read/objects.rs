//! Which objects a URL names. A bucket has no folders, so the keys that start with `URL/` stand for one.

use std::io::{self, ErrorKind};
use std::path::Path;

use dataflow_core::Cause;
use dataflow_core::bucket::{Location, Object};
use glob::MatchOptions;

use super::listing::{Listed, has_wildcards};
use super::metadata::Metadata;
use crate::failure::unreadable;

#[derive(Clone)]
pub(super) struct Objects {
    /// The URL up to its first wildcard.
    base: Location,
    /// The rest of it.
    glob: Option<glob::Pattern>,
    /// Whether an object had that very key at the start. It can then be read without the right to list.
    pub is_one_object: bool,
}

impl Objects {
    pub fn new(url: Location) -> Result<Self, Cause> {
        let (mut base, mut rest) = (url.clone(), Vec::new());
        while has_wildcards(&base.path())
            && let Some((folder, name)) = base.split()
        {
            rest.insert(0, name.to_owned());
            base = folder;
        }
        if !rest.is_empty() {
            let glob =
                glob::Pattern::new(&rest.join("/")).map_err(|error| format!("{url} is no glob: {}", error.msg))?;
            return Ok(Self { base, glob: Some(glob), is_one_object: false });
        }
        // Some tools put an empty object in the place of a folder.
        let is_one_object = head(&base).map_err(|error| unreadable(&url, error))?.is_some_and(|object| object.len > 0);
        Ok(Self { base, glob: None, is_one_object })
    }

    pub fn base(&self) -> &Location {
        &self.base
    }

    /// The objects that have any bytes, in no order.
    pub fn list(&self) -> Result<Vec<Listed>, Cause> {
        let list = || {
            let mut objects = if self.is_one_object { Vec::new() } else { self.base.list()? };
            objects.retain(|(name, object)| object.len > 0 && self.matches(name));
            let mut objects: Vec<Object> = objects.into_iter().map(|(_, object)| object).collect();
            if objects.is_empty() && self.glob.is_none() {
                objects.extend(head(&self.base)?.filter(|object| object.len > 0));
            }
            io::Result::Ok(objects)
        };
        let listed = |object: Object| Listed { path: object.location.path(), metadata: Metadata::Object(object) };
        Ok(list().map_err(|error| unreadable(&self.base, error))?.into_iter().map(listed).collect())
    }

    /// Refuses a URL that names nothing at all, not even an empty or a hidden object.
    pub fn check_exists(&self) -> Result<(), Cause> {
        match head(&self.base).and_then(|found| Ok(found.is_some() || !self.base.list()?.is_empty())) {
            Ok(true) => Ok(()),
            Ok(false) => Err(unreadable(&self.base, "there is no such object, and none below it")),
            Err(error) => Err(unreadable(&self.base, error)),
        }
    }

    /// As in a file system, a glob that matches a folder takes all that is in it.
    fn matches(&self, name: &str) -> bool {
        let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
        let mut paths = Path::new(name).ancestors().filter(|path| !path.as_os_str().is_empty());
        self.glob.as_ref().is_none_or(|glob| paths.any(|path| glob.matches_path_with(path, options)))
    }
}

/// The rights to a folder's objects need not cover the folder's own key. If they are lacking too, the listing says so.
fn head(location: &Location) -> io::Result<Option<Object>> {
    match location.head() {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => Ok(None),
        found => found,
    }
}
