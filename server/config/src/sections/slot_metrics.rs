//! The setting `cluster-slot-stats-enabled`.

use crate::ClusterConfig;
use crate::format::Choice;
use crate::prelude::*;

impl ClusterConfig {
    #[inline]
    pub fn counts_slots(&self) -> bool {
        self.is_enabled && self.slot_metrics.intersects(SlotMetrics::CPU | SlotMetrics::NET)
    }
}

bitflags::bitflags! {
    /// What `CLUSTER SLOT-STATS` is asked to count besides keys.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct SlotMetrics: u8 {
        const CPU = 1;
        const NET = 1 << 1;
        /// This is only kept, so that Redis's files load and are rewritten as they were.
        const MEM = 1 << 2;
    }
}

/// The format of `cluster-slot-stats-enabled`.
pub struct MetricNames;

impl MetricNames {
    const WORDS: Choice<SlotMetrics> = Choice(&[
        ("no", SlotMetrics::empty()),
        ("yes", SlotMetrics::all()),
        ("cpu", SlotMetrics::CPU),
        ("net", SlotMetrics::NET),
        ("mem", SlotMetrics::MEM),
    ]);
}

impl Format<SlotMetrics> for MetricNames {
    const IS_LIST: bool = true;

    fn parse(&self, text: &[u8], setting: &mut SlotMetrics) -> Result<(), ValueError> {
        let read = |word| {
            let mut metrics = SlotMetrics::empty();
            Self::WORDS.parse(word, &mut metrics).map(|()| metrics)
        };
        *setting = text.split(|byte| *byte == b' ').map(read).collect::<Result<_, _>>()?;
        Ok(())
    }

    fn print(&self, setting: &SlotMetrics) -> String {
        if setting.is_empty() || setting.is_all() {
            return Self::WORDS.print(setting);
        }
        Vec::from_iter(setting.iter().map(|metric| Self::WORDS.print(&metric))).join(" ")
    }
}
