//! When a change that a client asks for runs, and when it is answered: after the stale keys of
//! its slots are gone, and after `nodes.conf` holds it.

use std::sync::mpsc::RecvTimeoutError;
use std::time::Duration;

use rondo_engine::context::Deferral;
use rondo_engine::{AllShards, Task};
use rondo_model::error::TopologyError;
use rondo_model::{Args, Command, Error, Result};
use rondo_resp::{Reply, Requests};

use super::{ClusterRuntime, lock};
use crate::protocol::TICK_MS;

/// A callback that the control thread gives the outcome of writing the changes so far.
pub(super) type SaveWaiter = Box<dyn FnOnce(Option<String>) + Send>;

/// A change that waits until a slot is empty.
pub(super) struct Postponed {
    command: &'static Command,
    arguments: Requests,
    deferral: Deferral,
}

impl ClusterRuntime {
    pub(super) fn request_change(
        &self,
        cx: &mut AllShards,
        args: &mut Args,
        reply: &mut Reply,
    ) -> Result<()> {
        let (command, arguments) = (args.command(), args.clone().rest());
        match self.change(cx, args) {
            Ok(status) if cx.is_nested() => {
                self.wait_for_save().map_or(Ok(()), |cause| Err(save_error(command, cause)))?;
                reply.status(status);
            }
            Ok(status) => self.answer_once_saved(command, status, cx.defer()),
            Err(error) if is_early(&error) && !cx.is_nested() => {
                let (arguments, deferral) = (arguments.collect(), cx.defer());
                lock(&self.postponed).push(Postponed { command, arguments, deferral });
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }

    pub(super) fn retry_postponed(&self, cx: &mut AllShards) {
        let postponed = std::mem::take(&mut *lock(&self.postponed));
        for request in postponed.into_iter().filter(|request| request.deferral.is_awaited()) {
            match self.change(cx, &mut Args::new(request.command, request.arguments.all())) {
                Ok(status) => self.answer_once_saved(request.command, status, request.deferral),
                Err(error) if is_early(&error) => lock(&self.postponed).push(request),
                Err(error) => cx.resume_with_error(&request.deferral, error),
            }
        }
    }

    fn answer_once_saved(&self, command: &'static Command, status: String, deferral: Deferral) {
        let this = self.shared();
        self.request_save(Box::new(move |failure| {
            this.server.submit(Task::new(deferral.shards(), move |cx| match failure {
                None => cx.resume(&deferral, |reply| reply.status(status)),
                Some(cause) => cx.resume_with_error(&deferral, save_error(command, cause)),
            }));
        }));
    }

    /// A transaction or a script needs its reply in place, so it keeps the shards meanwhile.
    /// Returns why the file was not written.
    fn wait_for_save(&self) -> Option<String> {
        let outcome = self.when_saved();
        loop {
            match outcome.recv_timeout(Duration::from_millis(TICK_MS)) {
                Ok(failure) => return failure,
                Err(RecvTimeoutError::Timeout) if !self.server.is_stopping() => {}
                Err(_) => return Some("the server is stopping".to_owned()),
            }
        }
    }

    pub(super) fn request_save(&self, waiter: SaveWaiter) {
        lock(&self.save_waiters).push(waiter);
        self.waker.wake();
    }
}

fn is_early(error: &Error) -> bool {
    matches!(error, Error::Topology(TopologyError::StaleKeys(_)))
}

fn save_error(command: &Command, cause: String) -> Error {
    match command.last_word() {
        "saveconfig" => TopologyError::Save(cause).into(),
        _ => TopologyError::UnsavedChange(cause).into(),
    }
}
