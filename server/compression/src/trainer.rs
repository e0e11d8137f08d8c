//! What all shards share: each database's model, and the samples that wait to be reviewed.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError, Weak};

use crate::identities::Identity;
use crate::model::{Method, Model};
use crate::review::{Review, Verdict, join};
use crate::sample::Sample;
use crate::zstd::{Codec, Footprint};

/// One database's model, for all shards. It goes when no shard has keys in that database.
#[derive(Default)]
pub(crate) struct SharedModel(Mutex<Arc<Model>>);

impl SharedModel {
    pub fn get(&self) -> Arc<Model> {
        Arc::clone(&lock(&self.0))
    }
}

/// The right to take a full sample. There is one, since such a sample has megabytes.
pub(crate) struct FullSamplePermit(Arc<AtomicBool>);

impl Drop for FullSamplePermit {
    fn drop(&mut self) {
        self.0.store(false, Relaxed);
    }
}

/// A sample for review, and the place for the verdict on it.
pub(crate) struct Job {
    pub model: Weak<SharedModel>,
    pub sample: Sample,
    pub permit: Option<FullSamplePermit>,
    pub shard_count: usize,
    pub written_bytes: usize,
    pub verdict: Arc<OnceLock<Verdict>>,
}

#[derive(Default)]
pub struct Trainer {
    models: Mutex<BTreeMap<Identity, Weak<SharedModel>>>,
    jobs: Mutex<VecDeque<Job>>,
    has_jobs: Condvar,
    /// It is held during a review, so that each starts from the model that the last one left.
    reviewing: Mutex<()>,
    is_permit_out: Arc<AtomicBool>,
    /// It grows with each review, and so tells shards when to look at their models.
    review_count: AtomicU64,
    change_count: AtomicU64,
    footprint: Arc<Footprint>,
    pub(crate) without_dictionary: Arc<Codec>,
}

impl Trainer {
    pub fn new(footprint: Arc<Footprint>) -> Self {
        Trainer { footprint, ..Trainer::default() }
    }

    /// How often a database has changed the way that it compresses some of its values.
    pub fn change_count(&self) -> u64 {
        self.change_count.load(Relaxed)
    }

    pub fn wait_for_samples(&self) {
        drop(self.has_jobs.wait_while(lock(&self.jobs), |jobs| jobs.is_empty()));
    }

    /// Waits for a review that another thread has begun, and does the next one. If there was one,
    /// it returns the time that took, and each shard's compressor should be advanced.
    pub fn review_next(&self, clock_ns: impl Fn() -> u64) -> Option<u64> {
        let _reviewing = lock(&self.reviewing);
        let job = lock(&self.jobs).pop_front()?;
        let started_ns = clock_ns();
        let review = Review {
            sample: &job.sample,
            is_full_sample: job.permit.is_some(),
            shard_count: job.shard_count,
            written_bytes: job.written_bytes,
            without_dictionary: &self.without_dictionary,
        };
        let verdict = self.revise(&job, |model| review.revise(model));
        self.conclude(job, verdict);
        Some(clock_ns().saturating_sub(started_ns))
    }

    #[inline]
    pub(crate) fn review_count(&self) -> u64 {
        self.review_count.load(Acquire)
    }

    pub(crate) fn model_of(&self, identity: Identity) -> Arc<SharedModel> {
        let mut models = lock(&self.models);
        models.get(&identity).and_then(Weak::upgrade).unwrap_or_else(|| {
            let model = Arc::default();
            models.retain(|_, model| model.strong_count() > 0);
            models.insert(identity, Arc::downgrade(&model));
            model
        })
    }

    pub(crate) fn full_sample_permit(&self) -> Option<FullSamplePermit> {
        let is_free = !self.is_permit_out.swap(true, Relaxed);
        is_free.then(|| FullSamplePermit(Arc::clone(&self.is_permit_out)))
    }

    pub(crate) fn submit(&self, job: Job) {
        lock(&self.jobs).push_back(job);
        self.has_jobs.notify_one();
    }

    /// Makes the sample itself the dictionary for all kinds, here and now, for [`crate::Mode::Forced`].
    pub(crate) fn force(&self, job: Job) {
        let codec = Codec::untrained(join(job.sample.values.iter(), 2048)).map(Arc::new);
        let verdict = self.revise(&job, |model| {
            model.methods = BTreeMap::from([(None, Method { codec, ..Method::default() })]);
            model.generation += 1;
            Verdict::Changed
        });
        self.conclude(job, verdict);
    }

    fn revise(&self, job: &Job, change: impl FnOnce(&mut Model) -> Verdict) -> Verdict {
        let Some(shared) = job.model.upgrade() else { return Verdict::Kept };
        let mut model = Model::clone(&shared.get());
        let verdict = change(&mut model);
        model.codecs().for_each(|codec| codec.charge_to(&self.footprint));
        *lock(&shared.0) = Arc::new(model);
        verdict
    }

    fn conclude(&self, job: Job, verdict: Verdict) {
        drop(job.permit);
        job.verdict.get_or_init(|| verdict);
        self.change_count.fetch_add(u64::from(verdict == Verdict::Changed), Relaxed);
        self.review_count.fetch_add(1, Release);
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
