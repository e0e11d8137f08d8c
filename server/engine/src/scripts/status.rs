//! What all cores can see of the scripts that others run.

use std::sync::atomic::AtomicU8;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use crossbeam::utils::CachePadded;
use rondo_lua::Random;

use crate::prelude::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Script,
    Function,
}

const UNTOUCHED: u8 = 0;
const WRITTEN: u8 = 1;
const KILLED: u8 = 2;

/// A run that has passed the busy threshold. A write prevents a kill, and a kill prevents writes.
pub struct BusyRun {
    pub kind: Kind,
    pub name: Vec<u8>,
    pub request: Requests,
    pub started_ns: u64,
    state: AtomicU8,
}

impl BusyRun {
    pub(super) fn new(kind: Kind, name: &[u8], request: Requests, started_ns: u64) -> Self {
        BusyRun { kind, name: name.to_vec(), request, started_ns, state: AtomicU8::new(UNTOUCHED) }
    }

    /// Returns whether it may write, which it may unless it has been killed.
    pub(super) fn begin_writing(&self) -> bool {
        self.settle(WRITTEN)
    }

    pub(super) fn is_killed(&self) -> bool {
        self.state.load(Ordering::Acquire) == KILLED
    }

    fn settle(&self, state: u8) -> bool {
        let old =
            self.state.compare_exchange(UNTOUCHED, state, Ordering::AcqRel, Ordering::Acquire);
        old.is_ok() || old == Err(state)
    }
}

/// The sizes of one core's Lua states.
#[derive(Default)]
pub(super) struct Heaps {
    pub script_bytes: Gauge,
    pub function_bytes: Gauge,
}

pub struct ScriptStatus {
    /// Several scripts can be busy at once, on different shards.
    busy_runs: Mutex<Vec<Arc<BusyRun>>>,
    pub(super) heaps: Box<[CachePadded<Heaps>]>,
    /// The generator of `math.random`, which is made for the first script.
    pub(super) random: OnceLock<Arc<Random>>,
}

impl ScriptStatus {
    pub fn new(core_count: usize) -> Self {
        let heaps = (0..core_count).map(|_| CachePadded::default()).collect();
        ScriptStatus { busy_runs: Mutex::default(), heaps, random: OnceLock::new() }
    }

    /// The Lua heaps of all cores.
    pub fn heap_bytes(&self, kind: Kind) -> u64 {
        let bytes = |heaps: &Heaps| match kind {
            Kind::Script => heaps.script_bytes.get(),
            Kind::Function => heaps.function_bytes.get(),
        };
        self.heaps.iter().map(|heaps| bytes(heaps)).sum()
    }

    /// The run that has been busy for longest.
    pub fn busy_run(&self) -> Option<Arc<BusyRun>> {
        self.busy_runs().first().cloned()
    }

    /// The error that other commands get while a script is busy.
    pub fn busy_error(&self) -> SessionError {
        match self.busy_run().map(|run| run.kind) {
            Some(Kind::Function) => SessionError::Busy("FUNCTION"),
            _ => SessionError::Busy("SCRIPT"),
        }
    }

    /// Kills all busy runs of a kind that have not written, and fails if there is none.
    pub fn kill(&self, kind: Kind) -> Result<()> {
        let runs = self.busy_runs().clone();
        let (mut targets, mut others) = (0, 0);
        for run in &runs {
            if run.kind == kind {
                targets += usize::from(run.settle(KILLED));
            } else {
                others += usize::from(run.state.load(Ordering::Acquire) != WRITTEN);
            }
        }
        match (targets, others) {
            (1.., _) => Ok(()),
            _ if runs.is_empty() => Err(ScriptError::NotBusy.into()),
            (_, 0) => Err(ScriptError::Unkillable.into()),
            _ => Err(self.busy_error().into()),
        }
    }

    pub(super) fn enter(&self, run: &Arc<BusyRun>) {
        self.busy_runs().push(Arc::clone(run));
    }

    pub(super) fn leave(&self, run: &Arc<BusyRun>) {
        self.busy_runs().retain(|other| !Arc::ptr_eq(other, run));
    }

    fn busy_runs(&self) -> MutexGuard<'_, Vec<Arc<BusyRun>>> {
        self.busy_runs.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
