//! The server's own buffers and the memory of scripts, none of which counts against `maxmemory`.

use rondo_engine::scripts::Kind;
use rondo_engine::services::replication::Memory;

use crate::prelude::*;

pub struct Buffers {
    pub replication: Memory,
    pub aof_bytes: usize,
    pub cluster_link_bytes: usize,
    /// Saved keys that are not yet written, and flushed tables that are not yet saved.
    pub snapshot_bytes: usize,
}

impl Buffers {
    pub fn of(cx: &Context) -> Self {
        let server = cx.server;
        let replication = server.replication().map(|it| it.memory()).unwrap_or_default();
        let unwritten_bytes = server.storage().map_or(0, |storage| storage.unwritten_bytes());
        Buffers {
            replication,
            aof_bytes: unwritten_bytes + server.journal.aof_buffer_bytes.get() as usize,
            cluster_link_bytes: server.cluster().map_or(0, |cluster| cluster.link_bytes()),
            snapshot_bytes: server.snapshot_bytes.get() as usize + replication.snapshot_bytes,
        }
    }

    /// As in Redis, the replicas are charged with the part of the stream that lies beyond the
    /// backlog.
    pub fn replica_bytes(&self) -> usize {
        self.replication.stream_bytes.saturating_sub(self.replication.backlog_bytes)
    }
}

pub struct Scripts {
    pub script_source_bytes: usize,
    pub library_source_bytes: usize,
    pub script_heap_bytes: usize,
    pub function_heap_bytes: usize,
}

impl Scripts {
    pub fn of(cx: &Context) -> Self {
        let programs = cx.settings().programs();
        let heap_bytes = |kind| cx.server.scripts.heap_bytes(kind) as usize;
        Scripts {
            script_source_bytes: programs.scripts.source_bytes(),
            library_source_bytes: programs.libraries.iter().map(|it| it.source.len()).sum(),
            script_heap_bytes: heap_bytes(Kind::Script),
            function_heap_bytes: heap_bytes(Kind::Function) + programs.libraries.state_bytes(),
        }
    }
}
