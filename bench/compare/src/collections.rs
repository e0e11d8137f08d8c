//! Builds collections of each type, for the suites that measure them.

use anyhow::Result;
use rondo_bench::Options;

use crate::load::expect_count;
use crate::server::Server;

/// One operation adds this many elements. Element `N` of operation `INDEX` is `mN:INDEX`.
pub const GROUP: u64 = 10;

#[derive(Clone, Copy)]
pub struct CollectionType {
    pub name: &'static str,
    add: &'static str,
    /// The arguments that add one element, with `#` for its place in the group.
    element: &'static str,
    length: &'static str,
}

pub const HASH: CollectionType = CollectionType {
    name: "hash",
    add: "HSET",
    element: "m#:__index__ v#:__index__",
    length: "HLEN",
};
pub const LIST: CollectionType =
    CollectionType { name: "list", add: "RPUSH", element: "m#:__index__", length: "LLEN" };
pub const SET: CollectionType =
    CollectionType { name: "set", add: "SADD", element: "m#:__index__", length: "SCARD" };
pub const INTEGER_SET: CollectionType =
    CollectionType { name: "integer set", element: "1__index__#", ..SET };
pub const SORTED_SET: CollectionType = CollectionType {
    name: "sorted set",
    add: "ZADD",
    element: "1__index__# m#:__index__",
    length: "ZCARD",
};
pub const STREAM: CollectionType =
    CollectionType { name: "stream", add: "XADD", element: "* field m#:__index__", length: "XLEN" };

impl CollectionType {
    /// Adds `groups` groups of elements to `key`, or one group to each key if that has `__index__`.
    pub fn add_groups(self, server: &Server, key: &str, groups: u64) -> Result<()> {
        server.fill(Options { keys: groups, ..server.load_of(&self.template(key)) }).map(drop)
    }

    /// Builds one collection, and checks its length.
    pub fn build(self, server: &Server, key: &str, groups: u64) -> Result<()> {
        self.add_groups(server, key, groups)?;
        let length = server.client()?.count(&format!("{} {key}", self.length))?;
        expect_count("elements", length, groups * GROUP)
    }

    fn template(self, key: &str) -> String {
        let command = format!("{} {key} ", self.add);
        let elements: Vec<_> =
            (0..GROUP).map(|n| self.element.replace('#', &n.to_string())).collect();
        // XADD alone takes one element at a time.
        let separator = if self.add == STREAM.add { format!(" ; {command}") } else { " ".into() };
        command + &elements.join(&separator)
    }
}
