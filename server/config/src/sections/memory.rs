//! The settings of the memory limit.

use crate::prelude::*;

/// What decides which key is evicted first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Basis {
    #[default]
    Recency,
    Frequency,
    Modification,
    Deadline,
    Chance,
    /// The hits to expect from each byte, as learned from the traffic.
    HitDensity,
}

/// Which keys may be evicted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Scope {
    #[default]
    NoKeys,
    /// Only keys with a deadline may be evicted.
    Volatile,
    AllKeys,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Policy {
    pub scope: Scope,
    pub basis: Basis,
}

const fn policy(scope: Scope, basis: Basis) -> Policy {
    Policy { scope, basis }
}

pub const POLICIES: Choice<Policy> = Choice(&[
    ("volatile-lru", policy(Scope::Volatile, Basis::Recency)),
    ("volatile-lfu", policy(Scope::Volatile, Basis::Frequency)),
    ("volatile-random", policy(Scope::Volatile, Basis::Chance)),
    ("volatile-ttl", policy(Scope::Volatile, Basis::Deadline)),
    ("volatile-lrm", policy(Scope::Volatile, Basis::Modification)),
    ("allkeys-lru", policy(Scope::AllKeys, Basis::Recency)),
    ("allkeys-lfu", policy(Scope::AllKeys, Basis::Frequency)),
    ("allkeys-random", policy(Scope::AllKeys, Basis::Chance)),
    ("allkeys-lrm", policy(Scope::AllKeys, Basis::Modification)),
    ("noeviction", policy(Scope::NoKeys, Basis::Recency)),
    ("volatile-adaptive", policy(Scope::Volatile, Basis::HitDensity)),
    ("allkeys-adaptive", policy(Scope::AllKeys, Basis::HitDensity)),
]);

impl Policy {
    pub fn name(self) -> String {
        POLICIES.print(&self)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Allowance {
    Bytes(usize),
    Percent(usize),
}

pub struct BytesOrPercent;

impl Format<Allowance> for BytesOrPercent {
    fn parse(&self, text: &[u8], setting: &mut Allowance) -> Result<(), ValueError> {
        *setting = match text.strip_suffix(b"%").map(parse_i64) {
            Some(Some(percent @ 0..=100)) => Allowance::Percent(percent as usize),
            Some(Some(101..)) => return Err(ValueError::PercentTooLarge),
            _ => {
                let mut bytes = 0;
                let parsed = Memory { least: 0 }.parse(text, &mut bytes);
                parsed.map_err(|_| ValueError::NotMemoryOrPercent)?;
                Allowance::Bytes(bytes)
            }
        };
        Ok(())
    }

    fn print(&self, setting: &Allowance) -> String {
        match setting {
            Allowance::Bytes(bytes) => bytes.to_string(),
            Allowance::Percent(percent) => format!("{percent}%"),
        }
    }
}

/// The format of `maxmemory-clients`, where `auto` is stored as `None`.
pub struct AutoOrAllowance;

impl Format<Option<Allowance>> for AutoOrAllowance {
    fn parse(&self, text: &[u8], setting: &mut Option<Allowance>) -> Result<(), ValueError> {
        let (is_auto, mut allowance) = (text.eq_ignore_ascii_case(b"auto"), Allowance::Bytes(0));
        if !is_auto {
            BytesOrPercent.parse(text, &mut allowance)?;
        }
        *setting = (!is_auto).then_some(allowance);
        Ok(())
    }

    fn print(&self, setting: &Option<Allowance>) -> String {
        setting.map_or("auto".to_owned(), |allowance| BytesOrPercent.print(&allowance))
    }
}

/// The format of `maxmemory`. The platform later turns a percentage into bytes.
pub struct MemoryLimit;

impl Format<MemoryConfig> for MemoryLimit {
    fn parse(&self, text: &[u8], setting: &mut MemoryConfig) -> Result<(), ValueError> {
        let mut limit = Allowance::Bytes(0);
        match text.ends_with(b"%") {
            true => BytesOrPercent.parse(text, &mut limit)?,
            false => Memory { least: 0 }.parse(text, &mut setting.limit_bytes)?,
        }
        setting.limit_percent = match limit {
            Allowance::Percent(percent) => Some(percent),
            Allowance::Bytes(_) => None,
        };
        Ok(())
    }

    fn print(&self, setting: &MemoryConfig) -> String {
        let bytes = Allowance::Bytes(setting.limit_bytes);
        BytesOrPercent.print(&setting.limit_percent.map_or(bytes, Allowance::Percent))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, SmartDefault)]
pub struct MemoryConfig {
    /// 0 is no limit.
    pub limit_bytes: usize,
    /// The share of the cgroup's or the host's memory, if that is how the limit was given.
    pub limit_percent: Option<usize>,
    pub policy: Policy,
    #[default(5)]
    pub samples: usize,
    #[default(10)]
    pub tenacity: u32,
    pub clients: Option<Allowance>,
    pub compresses_values: bool,
    #[default(10)]
    pub lfu_log_factor: u32,
    #[default(1)]
    pub lfu_decay_minutes: u32,
}

impl MemoryConfig {
    /// What all clients' buffers may hold together, unless `maxmemory-clients` is 0 or `auto`.
    #[inline]
    pub(crate) fn client_limit_bytes(&self) -> Option<usize> {
        // A mistaken limit must leave room for the connection that corrects it.
        const LEAST_BYTES: usize = 128 * 1024;
        let bytes = match self.clients? {
            Allowance::Bytes(bytes) => bytes,
            Allowance::Percent(percent) => self.limit_bytes.div_ceil(100) * percent,
        };
        (bytes > 0).then_some(bytes.max(LEAST_BYTES))
    }

    /// How long one slice of eviction may take, on Redis's scale.
    pub fn slice_ns(&self) -> u64 {
        match self.tenacity {
            ..=10 => 50_000 * u64::from(self.tenacity),
            11..100 => (500_000.0 * 1.15f64.powf(f64::from(self.tenacity - 10))) as u64,
            100.. => u64::MAX,
        }
    }
}
