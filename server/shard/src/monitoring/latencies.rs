//! How long the calls of each command take.

use hdrhistogram::Histogram;

/// As in Redis, slower calls count as this, and values keep two significant digits.
const MOST_NS: u64 = 1_000_000_000;
const DIGITS: u8 = 2;

/// Histograms of nanoseconds, by command id. Each takes 25 KB, so only used commands have one.
#[derive(Clone, Debug, Default)]
pub struct Latencies(Vec<Option<Box<Histogram<u64>>>>);

impl Latencies {
    #[inline]
    pub fn record(&mut self, id: usize, each_ns: u64, call_count: u64) {
        match self.0.get_mut(id) {
            Some(Some(histogram)) => histogram.saturating_record_n(each_ns, call_count),
            _ => self.open(id).saturating_record_n(each_ns, call_count),
        }
    }

    #[cold]
    fn open(&mut self, id: usize) -> &mut Histogram<u64> {
        self.0.resize(self.0.len().max(id + 1), None);
        let histogram = Histogram::new_with_max(MOST_NS, DIGITS).expect("the bounds are valid");
        self.0[id].insert(Box::new(histogram))
    }

    /// One command's histogram over several shards, if it has been called.
    pub fn merged<'a>(
        shards: impl Iterator<Item = &'a Latencies>,
        id: usize,
    ) -> Option<Histogram<u64>> {
        let mut parts = shards.filter_map(|latencies| latencies.0.get(id)?.as_deref());
        let mut total = parts.next()?.clone();
        parts.for_each(|part| total += part);
        Some(total)
    }
}
