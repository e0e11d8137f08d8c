//! The settings that a sweep can vary, and one choice of them.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;

use crate::units;

/// The later an axis stands, the faster it varies in a sweep.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Axis {
    Server,
    Mix,
    Shards,
    Backend,
    Fsync,
    Policy,
    Maxmemory,
    ValueSize,
    Skew,
    Depth,
    Connections,
    Rate,
}

impl Axis {
    pub const NAMED: [(Self, &str); 12] = [
        (Self::Server, "server"),
        (Self::Mix, "mix"),
        (Self::Shards, "shards"),
        (Self::Backend, "backend"),
        (Self::Fsync, "fsync"),
        (Self::Policy, "policy"),
        (Self::Maxmemory, "maxmemory"),
        (Self::ValueSize, "value_size"),
        (Self::Skew, "skew"),
        (Self::Depth, "depth"),
        (Self::Connections, "connections"),
        (Self::Rate, "rate"),
    ];

    pub fn all() -> impl Iterator<Item = Self> {
        Self::NAMED.into_iter().map(|(axis, _)| axis)
    }

    pub fn name(self) -> &'static str {
        Self::NAMED[self as usize].1
    }

    /// Whether it is part of a server's configuration, and not of the load.
    pub fn configures_server(self) -> bool {
        (Self::Shards..=Self::Maxmemory).contains(&self)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Value {
    Count(u64),
    Number(f64),
    Text(String),
}

impl fmt::Display for Value {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Count(count) => count.fmt(out),
            Self::Number(number) => number.fmt(out),
            Self::Text(text) => text.fmt(out),
        }
    }
}

/// An axis that is absent is left to the server, or has no meaning for it.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Case(pub BTreeMap<Axis, Value>);

impl Case {
    pub fn with(&self, axis: Axis, value: Value) -> Self {
        let mut case = self.clone();
        case.0.insert(axis, value);
        case
    }

    pub fn count(&self, axis: Axis) -> Option<u64> {
        if let Value::Count(count) = self.0.get(&axis)? { Some(*count) } else { None }
    }

    pub fn number(&self, axis: Axis) -> Option<f64> {
        if let Value::Number(number) = self.0.get(&axis)? { Some(*number) } else { None }
    }

    pub fn text(&self, axis: Axis) -> Option<&str> {
        if let Value::Text(text) = self.0.get(&axis)? { Some(text) } else { None }
    }

    /// One setting's value, for people.
    pub fn show(&self, axis: Axis) -> Option<String> {
        Some(match (axis, self.0.get(&axis)?) {
            (Axis::Maxmemory, Value::Count(0)) => "unlimited".into(),
            (Axis::Maxmemory | Axis::ValueSize, Value::Count(bytes)) => units::bytes(*bytes as f64),
            (Axis::Rate, Value::Count(rate)) => units::count(*rate as f64) + "/s",
            (_, value) => value.to_string(),
        })
    }

    /// Such as `Rondo, depth 16`. With nothing else to say, it names the server.
    pub fn label(&self, axes: &[Axis]) -> String {
        let part = |&axis: &Axis| match axis {
            Axis::Server | Axis::Backend | Axis::Policy => self.show(axis),
            _ => Some(format!("{} {}", axis.name(), self.show(axis)?)),
        };
        let parts: Vec<_> = axes.iter().filter_map(part).collect();
        if parts.is_empty() { part(&Axis::Server).unwrap_or_default() } else { parts.join(", ") }
    }

    /// The axes on which `cases` are not all alike.
    pub fn varying<'a>(cases: impl Iterator<Item = &'a Self> + Clone) -> Vec<Axis> {
        let varies = |axis: &Axis| {
            let mut values = cases.clone().filter_map(|case| case.0.get(axis));
            values.next().is_some_and(|first| values.any(|value| value != first))
        };
        Axis::all().filter(varies).collect()
    }
}
