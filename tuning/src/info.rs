//! The text of a server's `INFO`.

use rondo_harness::info_field;

pub struct Info(pub String);

impl Info {
    pub fn text(&self, field: &str) -> Option<&str> {
        info_field(&self.0, field)
    }

    pub fn number(&self, field: &str) -> Option<f64> {
        self.text(field).and_then(finite)
    }

    /// One number of a field such as `db0:keys=1,expires=0`.
    pub fn part(&self, field: &str, name: &str) -> Option<f64> {
        let mut pairs = self.text(field)?.split(',');
        pairs.find_map(|pair| pair.strip_prefix(name)?.strip_prefix('=')).and_then(finite)
    }

    /// What follows `start` in the name of each field that begins so.
    pub fn names_after<'a>(&'a self, start: &'a str) -> impl Iterator<Item = &'a str> {
        self.0.lines().filter_map(move |line| Some(line.strip_prefix(start)?.split_once(':')?.0))
    }

    /// The databases that hold keys.
    pub fn databases(&self) -> impl Iterator<Item = u64> {
        self.names_after("db").filter_map(|number| number.parse().ok())
    }

    /// The sum of `keys` or of `expires` over all databases.
    pub fn keyspace(&self, name: &str) -> f64 {
        self.databases()
            .filter_map(|db| self.part(&format!("db{db}"), name))
            .fold(0.0, |a, b| a + b)
    }

    /// The memory that is held against `maxmemory`.
    pub fn counted_bytes(&self) -> Option<f64> {
        Some(self.number("used_memory")? - self.number("mem_not_counted_for_evict").unwrap_or(0.0))
    }

    /// Redis is tried last, because Rondo and Valkey report a `redis_version` too.
    pub fn version(&self) -> String {
        let named = |product: &&str| {
            let version = self.text(&format!("{}_version", product.to_lowercase()))?;
            Some(format!("{product} {version}"))
        };
        ["Rondo", "Valkey", "Redis"].iter().find_map(named).unwrap_or_default()
    }
}

pub fn finite(text: &str) -> Option<f64> {
    text.parse().ok().filter(|number: &f64| number.is_finite())
}
