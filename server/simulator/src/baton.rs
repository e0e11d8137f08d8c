//! Lets threads run one at a time, so that a seed decides their whole interleaving.

use std::cell::RefCell;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::{self, JoinHandle};

thread_local! {
    static BATON: RefCell<Option<(Sender<()>, Receiver<()>)>> = const { RefCell::new(None) };
}

/// Returns to the scheduler until it picks this thread again. On other threads it does nothing.
pub fn pass() {
    BATON.with_borrow(|baton| {
        if let Some((give, take)) = baton {
            // Without a scheduler the thread runs freely to its end.
            let _ = give.send(()).map(|()| take.recv());
        }
    });
}

/// The scheduler's end.
pub struct Runner {
    give: Sender<()>,
    take: Receiver<()>,
    thread: JoinHandle<()>,
}

impl Runner {
    pub fn spawn(body: impl FnOnce() + Send + 'static) -> Runner {
        let ((give, their_take), (their_give, take)) = (channel(), channel());
        let thread = thread::spawn(move || {
            let _ = their_take.recv();
            BATON.set(Some((their_give, their_take)));
            body();
        });
        Runner { give, take, thread }
    }

    /// Runs the thread until it passes the baton.
    pub fn resume(&self) {
        let has_passed = self.give.send(()).is_ok() && self.take.recv().is_ok();
        assert!(has_passed, "a core has panicked");
    }

    pub fn release(self) -> JoinHandle<()> {
        self.thread
    }
}
