//! Says in a cluster node's append-only file where its records stand in the replication stream, so
//! that after a crash the node can tell whether a replica has more.
//!
//! A mark is an annotation, which Redis skips. The file and the stream mostly get the same bytes,
//! so a mark is needed only after something that one of them lacks, such as a ping.

use rondo_engine::Server;
use rondo_loading::OFFSET_ANNOTATION;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MarkKind {
    /// Each byte after the mark adds one to the offset.
    Counting,
    /// The node has no stream of its own.
    Fixed,
    /// The node has shut down here.
    Final,
}

const KINDS: [(MarkKind, &str); 3] =
    [(MarkKind::Counting, "counting"), (MarkKind::Fixed, "fixed"), (MarkKind::Final, "final")];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OffsetMark {
    pub offset: u64,
    pub kind: MarkKind,
}

impl OffsetMark {
    /// Gives `None` outside a cluster. The stream and the file must be at the same position.
    pub fn of(server: &Server) -> Option<OffsetMark> {
        server.cluster().ok()?;
        let (offset, is_counting) = server.replication().ok()?.own_offset();
        let kind = if is_counting { MarkKind::Counting } else { MarkKind::Fixed };
        Some(OffsetMark { offset, kind })
    }

    pub fn parse(line: &[u8]) -> Option<OffsetMark> {
        let text = str::from_utf8(line).ok()?.strip_prefix(OFFSET_ANNOTATION)?;
        let (offset, name) = text.trim_end().split_once(':')?;
        let (kind, _) = KINDS.into_iter().find(|(_, known)| *known == name)?;
        let offset = offset.parse::<i64>().ok()?.try_into().ok()?;
        Some(OffsetMark { offset, kind })
    }

    pub fn line(self) -> String {
        format!("{OFFSET_ANNOTATION}{}:{}\r\n", self.offset, KINDS[self.kind as usize].1)
    }

    /// What it says of the place `byte_count` bytes after its line.
    pub fn after(self, byte_count: u64) -> OffsetMark {
        match self.kind {
            MarkKind::Counting => OffsetMark { offset: self.offset + byte_count, ..self },
            MarkKind::Final if byte_count > 0 => OffsetMark { kind: MarkKind::Fixed, ..self },
            MarkKind::Fixed | MarkKind::Final => self,
        }
    }
}
