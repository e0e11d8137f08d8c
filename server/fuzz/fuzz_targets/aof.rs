//! No stream makes the reader of append-only files panic, and how it is cut makes no difference.

#![no_main]

use std::sync::LazyLock;

use rondo_loading::{RecordError, StreamReader};
use rondo_model::command::Table;

static COMMANDS: LazyLock<Table> = LazyLock::new(|| {
    rondo_admin::install_commands();
    Table::default()
});

type Command = (usize, Vec<Vec<u8>>);

/// The commands of the whole records, where those end, and any damage.
fn read(stream: &[u8], packet_bytes: usize) -> (Vec<Command>, u64, Result<(), RecordError>) {
    let (mut reader, mut commands) = (StreamReader::new(0, 0, 16), Vec::new());
    let outcome = stream.chunks(packet_bytes).try_for_each(|packet| {
        reader.feed(packet);
        let parsed = reader.parse(&COMMANDS);
        let record_batch = reader.take();
        let owned = record_batch.commands().map(|(db, words)| (db, words.map(Vec::from).collect()));
        commands.extend(owned);
        parsed
    });
    (commands, reader.whole_offset(), outcome.and_then(|()| reader.finish(&COMMANDS)))
}

// The first byte picks the size of the packets.
libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let [choice, stream @ ..] = data else { return };
    let (commands, offset, outcome) = read(stream, usize::MAX);
    assert_eq!(read(stream, usize::from(*choice) + 1), (commands.clone(), offset, outcome));
    // What `--check --fix` leaves is sound, and loses no whole record.
    assert_eq!(read(&stream[..offset as usize], usize::MAX), (commands, offset, Ok(())));
});
