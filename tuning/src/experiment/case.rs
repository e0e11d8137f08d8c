//! The settings that a sweep can vary, and one choice of them.

use std::collections::BTreeMap;

use serde::Serialize;
use strum::{EnumIter, IntoEnumIterator, IntoStaticStr};

use crate::units;

/// The later an axis stands, the faster it varies in a sweep.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, EnumIter, IntoStaticStr,
)]
#[strum(serialize_all = "snake_case")]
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
    Keys,
    Seconds,
    /// The server is a cluster node that has all slots. Only `capacity` sets it.
    Cluster,
}

impl Axis {
    /// The axes that a file can set.
    pub fn all() -> impl Iterator<Item = Self> {
        Self::iter().filter(|&axis| axis != Self::Cluster)
    }

    pub fn name(self) -> &'static str {
        self.into()
    }

    /// Whether it belongs to a server's configuration, and not to the load.
    pub fn configures_server(self) -> bool {
        (Self::Shards..=Self::Maxmemory).contains(&self)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, strum::Display)]
#[serde(untagged)]
pub enum Value {
    #[strum(transparent)]
    Count(u64),
    #[strum(transparent)]
    Number(f64),
    #[strum(transparent)]
    Text(String),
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

    pub fn agrees_with(&self, other: &Self, axes: &[Axis]) -> bool {
        axes.iter().all(|axis| self.0.get(axis) == other.0.get(axis))
    }

    /// Names the case by `axes`, as in `Rondo, depth 16`, or by its server if it has none of them.
    pub fn label(&self, axes: &[Axis]) -> String {
        let phrase = |&axis: &Axis| match axis {
            Axis::Server | Axis::Backend | Axis::Policy => self.show(axis),
            _ => Some(format!("{} {}", axis.name(), self.show(axis)?)),
        };
        let phrases: Vec<_> = axes.iter().filter_map(phrase).collect();
        if phrases.is_empty() {
            phrase(&Axis::Server).unwrap_or_default()
        } else {
            phrases.join(", ")
        }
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
