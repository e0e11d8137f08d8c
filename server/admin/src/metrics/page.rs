//! Prometheus's text format.

use std::collections::BTreeSet;
use std::fmt::{Display, Write};

/// Formats pairs of a name and any text as labels, without their braces.
pub fn labels<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let label = |(name, text): (_, &str)| {
        let escaped = text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
        format!("{name}=\"{escaped}\"")
    };
    Vec::from_iter(pairs.into_iter().map(label)).join(",")
}

#[derive(Default)]
pub struct Page {
    pub text: String,
}

impl Page {
    /// Writes a metric without labels.
    pub fn single(&mut self, metric: &str, help: &str, value: impl Display) {
        self.metric(metric, help, [(String::new(), value)]);
    }

    /// Writes a counter or a gauge, if it has samples. Prometheus refuses labels that come twice,
    /// as they do for two replicas that announce one address, so only the first is kept.
    pub fn metric(
        &mut self,
        metric: &str,
        help: &str,
        samples: impl IntoIterator<Item = (String, impl Display)>,
    ) {
        let mut seen = BTreeSet::new();
        for (labels, value) in samples {
            if seen.is_empty() {
                self.begin(
                    metric,
                    help,
                    if metric.ends_with("_total") { "counter" } else { "gauge" },
                );
            }
            if !seen.contains(&labels) {
                self.sample(metric, &labels, value);
                seen.insert(labels);
            }
        }
    }

    pub fn begin(&mut self, metric: &str, help: &str, kind: &str) {
        let _ = writeln!(self.text, "# HELP {metric} {help}\n# TYPE {metric} {kind}");
    }

    pub fn sample(&mut self, name: impl Display, labels: &str, value: impl Display) {
        let (open, close) = if labels.is_empty() { ("", "") } else { ("{", "}") };
        let _ = writeln!(self.text, "{name}{open}{labels}{close} {value}");
    }
}
