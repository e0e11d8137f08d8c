//! A connection's output from its first unfinished reply on.

use rondo_resp::Chunk;

use crate::offload::{DetachedCall, Offload};
use crate::prelude::*;

/// A reply is made only this far ahead of what the kernel has taken.
const WINDOW_BYTES: usize = 1 << 20;
/// With more unfinished replies than this, a connection's next commands wait for the workers. Each
/// reply may keep a version of its value alive, and a pipeline makes those faster than they go.
const BACKLOG_LEN: usize = 256;
/// A client may read nothing until it has sent its whole pipeline, so its commands never wait for
/// that. Each reply past the backlog widens the window by about what such a version costs.
const VERSION_BYTES: usize = 64 << 10;

/// The reply of an offloaded read.
pub struct LazyReply {
    offload: Arc<Offload>,
    placeholder: Chunk,
    /// A read starts only when its turn to be sent has come.
    call: Option<DetachedCall>,
    handle_bytes: usize,
    blocks: VecDeque<Output>,
    received_bytes: usize,
    /// For `KEYS`, the shards that have yet to finish, and the keys of those that have.
    unlisted_shards: usize,
    key_count: usize,
    is_finished: bool,
    /// The output that follows it, up to the next lazy reply.
    behind: Output,
}

impl LazyReply {
    /// A reply without a `call` is listed by `unlisted_shards` shards.
    pub fn new(
        offload: Arc<Offload>,
        placeholder: Chunk,
        call: Option<DetachedCall>,
        unlisted_shards: usize,
    ) -> Self {
        LazyReply {
            offload,
            placeholder,
            handle_bytes: call.as_ref().map_or(0, |call| call.handles.heap_bytes()),
            call,
            blocks: VecDeque::new(),
            received_bytes: 0,
            unlisted_shards,
            key_count: 0,
            is_finished: false,
            behind: Output::default(),
        }
    }

    fn finish(&mut self) {
        self.is_finished = true;
        self.offload.conclude();
    }
}

impl Drop for LazyReply {
    fn drop(&mut self) {
        self.offload.cancel();
    }
}

#[derive(Default)]
pub struct LazyOutput {
    /// Those whose placeholders have yet to reach the connection's output.
    unplaced: Vec<LazyReply>,
    /// In the order in which they are sent.
    placed: VecDeque<LazyReply>,
    /// The output that is kept here, with the placeholders, so that it is 0 only when all is sent.
    pub queued: Usage,
    /// The values that the unfinished replies hold.
    pub handle_bytes: usize,
    /// The first unfinished reply has filled its window.
    awaits_reader: bool,
}

impl LazyOutput {
    pub fn is_empty(&self) -> bool {
        self.unplaced.is_empty() && self.placed.is_empty()
    }

    /// Whether the connection's next commands have to wait until more replies are finished.
    pub fn is_backlogged(&self) -> bool {
        self.excess_count() > 0 && !self.awaits_reader
    }

    pub fn expect(&mut self, reply: LazyReply) {
        self.handle_bytes += reply.handle_bytes;
        self.unplaced.push(reply);
    }

    pub fn add_block(&mut self, id: u64, block: Output) {
        let usage = usage_of(&block);
        if let Some(reply) = self.find(id) {
            reply.received_bytes += block.len();
            reply.offload.reply_bytes.raise(block.len());
            reply.blocks.push_back(block);
            self.queued += usage;
        }
    }

    /// The length of the list is known, and so can be sent, only when all shards have finished.
    pub fn note_listed(&mut self, id: u64, key_count: usize) {
        let Some(reply) = self.find(id) else { return };
        reply.unlisted_shards -= 1;
        reply.key_count += key_count;
        if reply.unlisted_shards == 0 {
            let mut header = Output::default();
            Reply::new(&mut header, Protocol::Resp2).array(reply.key_count);
            let usage = usage_of(&header);
            reply.offload.reply_bytes.raise(header.len());
            reply.blocks.push_front(header);
            reply.finish();
            self.queued += usage;
        }
    }

    pub fn note_finished(&mut self, id: u64, last_block: Output) {
        self.add_block(id, last_block);
        self.find(id).into_iter().for_each(LazyReply::finish);
    }

    /// Takes all of `output` that has to wait for a lazy reply, and leaves what precedes that.
    pub fn absorb(&mut self, output: &mut Output) {
        if !output.is_empty() {
            for (bytes, chunk) in std::mem::take(output).pieces() {
                self.append(output, |end| end.push(bytes));
                let Some(chunk) = chunk else { continue };
                let is_its_place = |reply: &LazyReply| Arc::ptr_eq(&reply.placeholder, chunk);
                if let Some(index) = self.unplaced.iter().position(is_its_place) {
                    self.queued.total_bytes += chunk.len();
                    self.placed.push_back(self.unplaced.remove(index));
                } else {
                    self.append(output, |end| end.push_chunk(chunk));
                }
            }
        }
        // These placeholders were dropped, as under `CLIENT REPLY OFF`.
        let is_dropped = |reply: &mut LazyReply| Arc::strong_count(&reply.placeholder) == 1;
        for reply in self.unplaced.extract_if(.., is_dropped) {
            self.handle_bytes -= reply.handle_bytes;
            reply.blocks.iter().for_each(|block| self.queued -= usage_of(block));
        }
    }

    /// Hands all that is ready to `send`, and lets the first unfinished reply go on as far as the
    /// socket's `unsent_bytes` allow. Returns the bytes of the handles that are held up.
    pub fn advance(
        &mut self,
        mut unsent_bytes: usize,
        ignores_reader: bool,
        mut send: impl FnMut(&mut Output),
    ) -> usize {
        self.awaits_reader = false;
        let window_bytes = WINDOW_BYTES + self.excess_count() * VERSION_BYTES;
        while let Some(reply) = self.placed.front_mut().filter(|it| it.unlisted_shards == 0) {
            let behind = reply.is_finished.then(|| std::mem::take(&mut reply.behind));
            for mut block in reply.blocks.drain(..).chain(behind) {
                self.queued -= usage_of(&block);
                unsent_bytes += block.len();
                send(&mut block);
            }
            if !reply.is_finished {
                let room_bytes = window_bytes.saturating_sub(unsent_bytes);
                let room_bytes = if ignores_reader { usize::MAX } else { room_bytes };
                self.awaits_reader = room_bytes == 0;
                reply.offload.allow(reply.received_bytes.saturating_add(room_bytes));
                if let Some(call) = reply.call.take_if(|_| room_bytes > 0) {
                    call.start(&reply.offload);
                }
                return self.handle_bytes - if room_bytes > 0 { reply.handle_bytes } else { 0 };
            }
            self.handle_bytes -= reply.handle_bytes;
            self.queued.total_bytes -= reply.placeholder.len();
            self.placed.pop_front();
        }
        self.handle_bytes
    }

    fn excess_count(&self) -> usize {
        (self.unplaced.len() + self.placed.len()).saturating_sub(BACKLOG_LEN)
    }

    fn append(&mut self, ahead: &mut Output, write: impl FnOnce(&mut Output)) {
        let Some(LazyReply { behind, .. }) = self.placed.back_mut() else { return write(ahead) };
        self.queued -= usage_of(behind);
        write(behind);
        self.queued += usage_of(behind);
    }

    pub fn find(&mut self, id: u64) -> Option<&mut LazyReply> {
        self.placed.iter_mut().chain(&mut self.unplaced).find(|reply| reply.offload.id == id)
    }
}

fn usage_of(output: &Output) -> Usage {
    Usage { total_bytes: output.len(), private_bytes: output.capacity() }
}
