//! Changes, written as the commands that repeat them on a replica or from a file.

use rondo_resp::{Mark, Output, Protocol, Reply};
use rondo_store::Text;

use crate::position::Position;

bitflags::bitflags! {
    /// Who is to get an effect.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Targets: u8 {
        const AOF = 1;
        const REPLICAS = 2;
    }
}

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
    pub frames: Output,
    pub entries: Vec<EffectEntry>,
}

impl Effects {
    pub(crate) fn record(
        &mut self,
        position: Position,
        db: usize,
        targets: Targets,
        write: impl FnOnce(&mut Effect),
    ) {
        let start = self.frames.mark();
        let mut effect = Effect { frame: Reply::new(&mut self.frames, Protocol::Resp2), len: 0 };
        write(&mut effect);
        let Effect { mut frame, len } = effect;
        frame.prepend(start, |frame| frame.array(len));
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

    pub fn integer(&mut self, value: impl itoa::Integer) -> &mut Self {
        self.arg(itoa::Buffer::new().format(value))
    }

    /// A stored string, which is shared if it is large.
    pub fn text(&mut self, text: Text) -> &mut Self {
        text.reply(&mut self.frame);
        self.len += 1;
        self
    }
}
