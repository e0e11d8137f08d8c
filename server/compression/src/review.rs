//! Judges a database's model by a sample, and trains the dictionaries that it lacks.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::model::{Method, Model};
use crate::sample::{Sample, SampledValue};
use crate::value_kind::ValueKind;
use crate::zstd::{Codec, Search};
use crate::{HEADER_BYTES, is_worthwhile};

const KINDS_MAX: usize = 16;
/// A kind gets a method of its own once it has this share of a sample.
const KIND_LEAST_SHARE: f64 = 1.0 / 32.0;
/// A method is not judged by fewer values than this, unless it is new or they are all there are.
const JUDGED_LEAST_LEN: usize = 16;
/// The most values that are kept from training to try its result on.
const TRIAL_MAX_LEN: usize = 256;
/// The data has drifted when its ratio has moved by this share, either way.
const DRIFT: f64 = 0.12;
/// Drift may leave the ratio as it was, so training is also tried when this many times the data
/// has been written.
const TURNOVER: f64 = 4.0;
/// A change of method must save this share, since it means compressing every value again.
const CHANGE_LEAST_GAIN: f64 = 0.03;
/// Values that keep more than this share of their bytes are left alone.
const USELESS_RATIO: f64 = 0.95;
/// Values that keep more than this share of their bytes get the deep search, if that helps.
const DEEP_SEARCH_RATIO: f64 = 1.0 / 3.0;
/// Twice the dictionary saves about 3% of the stored bytes, and takes six times its size in memory.
/// The two meet at about this many stored bytes for each byte of dictionary.
const STORED_PER_DICTIONARY_BYTE: f64 = 128.0;
const SAMPLED_PER_DICTIONARY_BYTE: usize = 8;
const DICTIONARY_LEAST_BYTES: usize = 2 * 1024;
/// Beyond this, zstd has no level that fits its entropy tables to our search.
const DICTIONARY_MAX_BYTES: usize = 240 * 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Kept,
    Changed,
    /// Something should be trained, and the sample is too small for that.
    NeedsFullSample,
}

pub struct Review<'a> {
    pub sample: &'a Sample,
    pub is_full_sample: bool,
    pub shard_count: usize,
    /// What the sample's shard has written since its last review.
    pub written_bytes: usize,
    pub without_dictionary: &'a Arc<Codec>,
}

/// The sampled values of one kind.
struct Group<'a> {
    values: Vec<&'a SampledValue>,
    population_bytes: f64,
}

impl Review<'_> {
    pub fn revise(&self, model: &mut Model) -> Verdict {
        let groups = self.groups(model);
        let total_bytes: f64 = groups.iter().map(|(_, group)| group.population_bytes).sum();
        model.methods.retain(|kind, method| {
            groups.iter().any(|(own, _)| own == kind)
                || method.codec.as_ref().is_some_and(|codec| codec.has_values())
        });
        let (mut verdict, mut commonest) = (Verdict::Kept, None);
        for (kind, group) in &groups {
            if let Some(method) = model.methods.get_mut(kind) {
                method.written_bytes +=
                    self.written_bytes as f64 * group.population_bytes / total_bytes;
            }
            if model.methods.get(kind).is_none_or(|method| self.is_outdated(method, group)) {
                let Some(method) = self.choose(group, model.codec(*kind), &commonest) else {
                    return Verdict::NeedsFullSample;
                };
                if model.set(*kind, method) {
                    verdict = Verdict::Changed;
                }
            }
            commonest = commonest.or_else(|| model.codec(*kind).cloned());
        }
        // Until the next review, a kind that nobody has seen does best with what suits the others.
        if !model.methods.contains_key(&None) && commonest.is_some() {
            model.methods.insert(None, Method { codec: commonest, ..Method::default() });
        }
        verdict
    }

    /// The largest first, but for the group of all rare kinds, which comes last.
    fn groups(&self, model: &Model) -> Vec<(Option<ValueKind>, Group<'_>)> {
        let mut by_kind = BTreeMap::<_, Vec<_>>::new();
        self.sample.values.iter().for_each(|it| by_kind.entry(it.kind).or_default().push(it));
        let mut by_kind = Vec::from_iter(by_kind);
        by_kind.sort_by_cached_key(|(_, values)| std::cmp::Reverse(plain_bytes(values)));
        let total_bytes: usize = by_kind.iter().map(|(_, values)| plain_bytes(values)).sum();
        let (mut groups, mut rare, mut kind_count) = (Vec::new(), Vec::new(), model.methods.len());
        for (kind, values) in by_kind {
            let is_known = model.methods.contains_key(&Some(kind));
            let is_common = values.len() >= JUDGED_LEAST_LEN
                && plain_bytes(&values) as f64 >= total_bytes as f64 * KIND_LEAST_SHARE;
            if is_known || is_common && kind_count < KINDS_MAX {
                kind_count += usize::from(!is_known);
                groups.push((Some(kind), values));
            } else {
                rare.extend(values);
            }
        }
        groups.extend((!rare.is_empty()).then_some((None, rare)));
        let scale = self.sample.scale * self.shard_count as f64;
        let with_population = |(kind, values): (_, Vec<_>)| {
            (kind, Group { population_bytes: plain_bytes(&values) as f64 * scale, values })
        };
        groups.into_iter().map(with_population).collect()
    }

    fn is_outdated(&self, method: &Method, group: &Group) -> bool {
        if group.values.len() < JUDGED_LEAST_LEN && self.sample.is_partial() {
            return false;
        }
        let codec = method.codec.as_deref();
        let could_grow = codec.is_none_or(|codec| codec.dictionary_bytes() < DICTIONARY_MAX_BYTES);
        let ratio =
            codec.map_or_else(|| self.joined_ratio(group), |_| ratio(codec, group.split().0));
        could_grow && group.population_bytes >= 2.0 * method.population_bytes
            || method.written_bytes >= TURNOVER * group.population_bytes
            || (ratio - method.ratio).abs() > DRIFT * method.ratio
    }

    /// No dictionary will help values that do not even shrink when they are put together.
    fn joined_ratio(&self, group: &Group) -> f64 {
        let joined = join(group.values.iter().copied(), 32 * 1024);
        self.without_dictionary.compress(&joined).len() as f64 / joined.len() as f64
    }

    /// `None` if that takes a full sample.
    fn choose(
        &self,
        group: &Group,
        current: Option<&Arc<Codec>>,
        commonest: &Option<Arc<Codec>>,
    ) -> Option<Method> {
        let (current, joined_ratio) = (group.tried(current.cloned()), self.joined_ratio(group));
        let best = if current.ratio.min(joined_ratio) > USELESS_RATIO {
            current
        } else if self.is_full_sample || !self.sample.is_partial() {
            self.smallest(group, current, commonest)
        } else {
            return None;
        };
        Some(if best.ratio > USELESS_RATIO { group.method(None, joined_ratio) } else { best })
    }

    /// The method under which the values and their dictionary take the least memory.
    fn smallest(&self, group: &Group, current: Method, commonest: &Option<Arc<Codec>>) -> Method {
        let tried = |codec| group.tried(codec);
        let bytes = |method: &Method| {
            let is_shared = |codec| commonest.as_ref().is_some_and(|it| Arc::ptr_eq(it, codec));
            let own = method.codec.as_ref().filter(|&codec| !is_shared(codec));
            method.ratio * group.population_bytes + own.map_or(0, |it| it.heap_bytes()) as f64
        };
        let better = |best: Method, other: Method| {
            if bytes(&other) < bytes(&best) * (1.0 - CHANGE_LEAST_GAIN) { other } else { best }
        };
        let mut best = better(tried(None), tried(Some(Arc::clone(self.without_dictionary))));
        best = better(best, tried(commonest.clone()));

        let training = Vec::from_iter(group.split().1.iter().map(|value| &*value.bytes));
        let stored_bytes = group.population_bytes * best.ratio.min(current.ratio);
        let sampled_bytes: usize = training.iter().map(|value| value.len()).sum();
        let dictionary_bytes = ((stored_bytes / STORED_PER_DICTIONARY_BYTE) as usize)
            .min(sampled_bytes / SAMPLED_PER_DICTIONARY_BYTE)
            .max(DICTIONARY_LEAST_BYTES);
        // The search tables grow in powers of two, and so does the dictionary.
        let dictionary_bytes = (1 << dictionary_bytes.ilog2()).min(DICTIONARY_MAX_BYTES);
        for search in [Search::Quick, Search::Deep] {
            if (search == Search::Quick || best.ratio > DEEP_SEARCH_RATIO)
                && let Some(codec) = Codec::train(&training, dictionary_bytes, search)
            {
                best = better(best, tried(Some(Arc::new(codec))));
            }
        }
        better(current, best)
    }
}

impl Group<'_> {
    /// The values to try a codec on, and those to train one on.
    fn split(&self) -> (&[&SampledValue], &[&SampledValue]) {
        let len = self.values.len();
        self.values.split_at((len / 4).clamp(JUDGED_LEAST_LEN, TRIAL_MAX_LEN).min(len))
    }

    fn tried(&self, codec: Option<Arc<Codec>>) -> Method {
        let ratio = ratio(codec.as_deref(), self.split().0);
        self.method(codec, ratio)
    }

    fn method(&self, codec: Option<Arc<Codec>>, ratio: f64) -> Method {
        Method { codec, ratio, population_bytes: self.population_bytes, written_bytes: 0.0 }
    }
}

fn plain_bytes(values: &[&SampledValue]) -> usize {
    values.iter().map(|value| value.plain_len).sum()
}

/// The first `max_bytes` of some values put together.
pub fn join<'a>(values: impl Iterator<Item = &'a SampledValue>, max_bytes: usize) -> Vec<u8> {
    let mut joined = Vec::new();
    for value in values {
        joined.extend_from_slice(&value.bytes[..value.bytes.len().min(max_bytes - joined.len())]);
    }
    joined
}

/// What `values` would take under `codec`, as a share of their plain bytes.
pub fn ratio(codec: Option<&Codec>, values: &[&SampledValue]) -> f64 {
    let stored_bytes = |value: &&SampledValue| {
        let payload_len = codec.map(|codec| codec.compress(&value.bytes).len());
        let payload_len = payload_len.filter(|&len| is_worthwhile(len, value.bytes.len()));
        let len = payload_len.map_or(value.bytes.len(), |len| len + HEADER_BYTES);
        (len * value.plain_len) as f64 / value.bytes.len() as f64
    };
    values.iter().map(stored_bytes).sum::<f64>() / plain_bytes(values).max(1) as f64
}
