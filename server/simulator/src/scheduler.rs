//! Lets threads run one at a time, so that a seed decides their whole interleaving.

use std::cell::RefCell;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::{self, JoinHandle};

thread_local! {
    static TURNS: RefCell<Option<(Sender<()>, Receiver<()>)>> = const { RefCell::new(None) };
}

/// Returns to the scheduler until it picks this thread again. On other threads it does nothing.
pub fn yield_now() {
    TURNS.with_borrow(|scheduler| {
        if let Some((give, take)) = scheduler {
            // Without a scheduler the thread runs freely to its end.
            let _ = give.send(()).map(|()| take.recv());
        }
    });
}

/// A thread as the scheduler sees it. It runs only within [`ScheduledThread::resume`].
pub struct ScheduledThread {
    give: Sender<()>,
    take: Receiver<()>,
    thread: JoinHandle<()>,
}

impl ScheduledThread {
    pub fn spawn(body: impl FnOnce() + Send + 'static) -> ScheduledThread {
        let ((give, their_take), (their_give, take)) = (channel(), channel());
        let thread = thread::spawn(move || {
            let _ = their_take.recv();
            TURNS.set(Some((their_give, their_take)));
            body();
        });
        ScheduledThread { give, take, thread }
    }

    /// Runs the thread until it calls [`yield_now`].
    pub fn resume(&self) {
        let has_passed = self.give.send(()).is_ok() && self.take.recv().is_ok();
        assert!(has_passed, "a core has panicked");
    }

    pub fn release(self) -> JoinHandle<()> {
        self.thread
    }
}
