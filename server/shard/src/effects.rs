//! Changes, written as the commands that repeat them on a replica or from a file.

use rondo_model::client::ClientId;
use rondo_model::{Command, Position, Targets};
use rondo_resp::{Arguments, Mark, Output, Protocol, Reply};
use rondo_store::Text;

/// The stream is written into buffers of this size, which never grow and so are never copied.
pub const BLOCK_BYTES: usize = 64 * 1024;

/// Whether a buffer of the stream should take no further command, after one of `last_bytes`.
#[inline]
pub fn is_full_block(frames: &Output, last_bytes: usize) -> bool {
    let own_bytes = frames.private_bytes_since(Mark::default());
    own_bytes >= BLOCK_BYTES / 2 && own_bytes + last_bytes.max(256) > frames.capacity()
}

/// Lets the append-only file, the backlog and the replicas hold a buffer by reference, unless that
/// would pin much unused memory.
pub fn share_block(frames: &mut Output) {
    let own_bytes = frames.private_bytes_since(Mark::default());
    if own_bytes >= BLOCK_BYTES / 2 && own_bytes >= frames.capacity() / 4 * 3 {
        frames.share();
    }
}

#[derive(Clone, Copy, Debug)]
pub struct EffectEntry {
    pub position: Position,
    pub db: usize,
    pub targets: Targets,
    pub client: ClientId,
    /// Where the command ends in [`EffectBlock::frames`]. It starts where the one before ends.
    pub end: Mark,
}

/// Effects of one part of a round, in the order in which they happened.
#[derive(Default)]
pub struct EffectBlock {
    pub round: u64,
    pub frames: Output,
    pub entries: Vec<EffectEntry>,
}

impl EffectBlock {
    #[inline]
    pub fn heap_bytes(&self) -> usize {
        self.frames.capacity() + self.entries.capacity() * size_of::<EffectEntry>()
    }

    #[inline]
    fn used_bytes(&self) -> usize {
        self.frames.private_bytes_since(Mark::default()) + size_of_val(&self.entries[..])
    }
}

/// All effects of one part of a round.
#[derive(Default)]
pub struct Effects {
    pub round: u64,
    full: Vec<EffectBlock>,
    full_bytes: usize,
    open: EffectBlock,
}

impl Effects {
    /// The most memory that these effects take on their way through the journal. The merger may
    /// copy them for each target, and the backlog once more.
    #[inline]
    pub(crate) fn peak_bytes(&self) -> usize {
        const COPY_COUNT: usize = 5;
        COPY_COUNT * (self.full_bytes + self.open.used_bytes())
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.open.entries.is_empty() && self.full.is_empty()
    }

    /// Takes the blocks, none of them empty. `spare` gives a buffer for later effects.
    pub fn take(
        &mut self,
        spare: impl FnOnce() -> EffectBlock,
    ) -> impl Iterator<Item = EffectBlock> {
        self.full_bytes = 0;
        let has_last = !self.open.entries.is_empty();
        let last = has_last.then(|| std::mem::replace(&mut self.open, spare()));
        let (round, blocks) = (self.round, std::mem::take(&mut self.full).into_iter().chain(last));
        blocks.map(move |block| EffectBlock { round, ..block })
    }

    #[inline]
    pub fn record(
        &mut self,
        position: Position,
        (client, db): (ClientId, usize),
        targets: Targets,
        write: impl FnOnce(&mut Effect),
    ) {
        let EffectBlock { frames, entries, .. } = &mut self.open;
        let start = frames.mark();
        frames.push(b"*0\r\n");
        let mut effect = Effect { frame: Reply::new(frames, Protocol::Resp2), len: 0 };
        write(&mut effect);
        let len = effect.len;
        frames.set_byte(start.skip(1), b'0' + (len % 10) as u8);
        if len >= 10 {
            frames.insert(start.skip(1), itoa::Buffer::new().format(len / 10).as_bytes());
        }
        entries.push(EffectEntry { position, db, targets, client, end: frames.mark() });
        if is_full_block(frames, frames.private_bytes_since(start)) {
            self.start_block();
        }
    }

    #[cold]
    fn start_block(&mut self) {
        let entries = Vec::with_capacity(self.open.entries.len() + 1);
        let next = EffectBlock { round: 0, frames: Output::with_capacity(BLOCK_BYTES), entries };
        self.full_bytes += self.open.used_bytes();
        self.full.push(std::mem::replace(&mut self.open, next));
    }
}

/// One command as it is written, name first.
pub struct Effect<'a> {
    frame: Reply<'a>,
    len: usize,
}

impl Effect<'_> {
    pub fn arg(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.frame.bulk(bytes);
        self.len += 1;
        self
    }

    pub fn args(&mut self, arguments: impl IntoIterator<Item: AsRef<[u8]>>) -> &mut Self {
        arguments.into_iter().fold(self, Effect::arg)
    }

    /// Writes a command exactly as the client gave it.
    pub fn request(&mut self, command: &Command, arguments: Arguments) {
        match command.depth {
            1 => self.arg(command.name),
            _ => self.args(command.name.split('|')),
        }
        .args(arguments);
    }

    pub fn integer(&mut self, value: impl itoa::Integer) -> &mut Self {
        self.arg(itoa::Buffer::new().format(value))
    }

    /// Adds a stored string. A large one is shared with the store instead of copied.
    pub fn text(&mut self, text: Text) -> &mut Self {
        text.reply(&mut self.frame);
        self.len += 1;
        self
    }
}
