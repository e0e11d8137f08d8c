//! Snapshots and the append-only file.

use rondo_rdb::Flavor;

use super::{BYTES, COUNT, Directive, NATURAL};
use crate::Fsync;
use crate::format::{Choice, Memory, YesNo};
use crate::sections::disk::{FileName, SavePoints, ShutdownWords};

const FLAVOR: Choice<Flavor> = Choice(&[("redis", Flavor::Redis), ("valkey", Flavor::Valkey)]);
const FSYNC: Choice<Fsync> =
    Choice(&[("everysec", Fsync::EverySecond), ("always", Fsync::Always), ("no", Fsync::No)]);

pub const ROWS: &[Directive] = directives! {
    "save" => save: SavePoints, Mutable,
        "Pairs of seconds and changes after which a snapshot is due. Empty for never.";
    "dbfilename" => disk.dbfilename: FileName("dbfilename"), Protected,
        "The name of the snapshot file in `dir`.";
    "rdbcompression" => disk.rdb.compresses: YesNo, Mutable,
        "Whether snapshots and `DUMP` compress strings.";
    "rdbchecksum" => disk.rdb.has_checksum: YesNo, Immutable,
        "Whether snapshots get a checksum, and a load compares it.";
    "rdb-flavor" => disk.rdb.flavor: FLAVOR, Mutable,
        "Whose form hash field deadlines are written in: `redis` or `valkey`.";
    "rdb-save-incremental-fsync" => disk.syncs_snapshot_in_steps: YesNo, Mutable,
        "Whether a snapshot is synced every 8 MiB, which spreads the disk's work.";
    "rdb-key-save-delay" => disk.key_save_delay_us: COUNT, Mutable,
        "For tests: microseconds that a background snapshot waits for each key.";
    "key-load-delay" => disk.key_load_delay_us: COUNT, Mutable,
        "For tests: microseconds that loading a snapshot waits for each key.";
    "snapshot-buffer-limit" => disk.snapshot_buffer_limit: Memory { least: 64 << 10 }, Mutable,
        "The unwritten bytes of a snapshot at which new writes wait. At least `64kb`.";
    "stop-writes-on-bgsave-error" => disk.stops_writes_on_error: YesNo, Mutable,
        "Whether writes are refused while the snapshots that `save` asks for fail.";
    "shutdown-on-sigterm" => disk.on_sigterm: ShutdownWords, Mutable,
        "The options of the `SHUTDOWN` that SIGTERM stands for.";
    "shutdown-on-sigint" => disk.on_sigint: ShutdownWords, Mutable,
        "The options of the `SHUTDOWN` that SIGINT stands for.";
    "appendonly" => appendonly: YesNo, Mutable,
        "Whether every write is logged to the append-only file.";
    "appendfilename" => disk.appendfilename: FileName("appendfilename"), Immutable,
        "What the names of the append-only file's parts start with.";
    "appenddirname" => disk.appenddirname: FileName("appenddirname"), Immutable,
        "The directory in `dir` that holds the append-only file's parts.";
    "appendfsync" => disk.appendfsync: FSYNC, Mutable,
        "When the append-only file is synced: `always` before replies, `everysec` or `no`.";
    "no-appendfsync-on-rewrite" => disk.skips_fsync_on_rewrite: YesNo, Mutable,
        "Whether `appendfsync` counts as `no` during a background save or rewrite.";
    "aof-rewrite-incremental-fsync" => disk.syncs_rewrite_in_steps: YesNo, Mutable,
        "Whether a rewrite is synced every 8 MiB, which spreads the disk's work.";
    "auto-aof-rewrite-percentage"
        => disk.rewrite_percentage: NATURAL, Mutable,
        "The growth since the last rewrite at which the next is due. 0 for never.";
    "auto-aof-rewrite-min-size" => disk.rewrite_min_bytes: BYTES, Mutable,
        "The size below which no rewrite is due.";
    "aof-load-truncated" => disk.loads_truncated: YesNo, Mutable,
        "Whether a load cuts off an unfinished last record. If not, it fails.";
    "aof-load-corrupt-tail-max-size" => disk.corrupt_tail_max_bytes: BYTES, Mutable,
        "The most bytes that a load cuts off the end to get rid of damage.";
    "aof-timestamp-enabled" => disk.writes_timestamps: YesNo, Mutable,
        "Whether the append-only file notes the time, for `redis-check-aof` to cut at.";
};
