//! Changes, written as the commands that repeat them on a replica or from a file.

use rondo_model::{Command, Position, Targets};
use rondo_resp::{Arguments, Mark, Output, Protocol, Reply};
use rondo_store::Text;

#[derive(Clone, Copy, Debug)]
pub struct EffectEntry {
    pub position: Position,
    pub db: usize,
    pub targets: Targets,
    /// Where the command ends in [`Effects::frames`]. It starts where the one before ends.
    pub end: Mark,
}

/// The effects of one part of a round, in the order in which they happened.
#[derive(Default)]
pub struct Effects {
    pub round: u64,
    pub frames: Output,
    pub entries: Vec<EffectEntry>,
}

impl Effects {
    #[inline]
    pub fn heap_bytes(&self) -> usize {
        self.frames.capacity() + self.entries.capacity() * size_of::<EffectEntry>()
    }

    /// The most memory that these effects take on their way through the journal. The merger and the
    /// backlog each copy them, and a buffer that doubles briefly holds its old copy too.
    #[inline]
    pub(crate) fn peak_bytes(&self) -> usize {
        const COPY_COUNT: usize = 5;
        let frame_bytes = self.frames.own_bytes(Mark::default(), self.frames.mark()).len();
        COPY_COUNT * (frame_bytes + self.entries.len() * size_of::<EffectEntry>())
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn record(
        &mut self,
        position: Position,
        db: usize,
        targets: Targets,
        write: impl FnOnce(&mut Effect),
    ) {
        let start = self.frames.mark();
        self.frames.push(b"*0\r\n");
        let mut effect = Effect { frame: Reply::new(&mut self.frames, Protocol::Resp2), len: 0 };
        write(&mut effect);
        let len = effect.len;
        self.frames.set_byte(start.skip(1), b'0' + (len % 10) as u8);
        if len >= 10 {
            self.frames.insert(start.skip(1), itoa::Buffer::new().format(len / 10).as_bytes());
        }
        self.entries.push(EffectEntry { position, db, targets, end: self.frames.mark() });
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
