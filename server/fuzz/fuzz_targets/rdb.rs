//! No file makes the reader panic, and every value that it accepts can be written and read again.

#![no_main]

use rondo_rdb::{Checksum, Decoder, Error, Options, Payload, Splitter, dump};
use rondo_store::{Content, Contents, Limits};

fn load(header: &[u8], records: &[u8], packet_bytes: usize, limits: Limits) -> Result<(), Error> {
    let (mut splitter, mut decoder) = (Splitter::new(Checksum::Ignore), Decoder::new(limits));
    splitter.feed(header);
    for packet in records.chunks(packet_bytes) {
        splitter.feed(packet);
        for record in splitter.split()?.records() {
            match record.decode(&mut decoder)? {
                Some(Contents::Bytes(bytes)) => read_back(Content::Inline(bytes), limits),
                Some(Contents::Value(value)) => read_back(Content::Value(&value), limits),
                None => {}
            }
        }
    }
    splitter.finish().map(drop)
}

fn read_back(content: Content, limits: Limits) {
    let bytes = dump(content, Options::default()).expect("a small value can be written");
    let payload = Payload::open(&bytes, Checksum::Verify).expect("the footer is sound");
    payload.decode(&mut Decoder::new(limits)).expect("the value is sound");
}

// The first byte picks the dialect, the size of the packets, and whether collections stay packed.
libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let [choices, records @ ..] = data else { return };
    let header = if choices & 1 == 0 { b"REDIS0014" } else { b"VALKEY080" };
    let mut limits = Limits::default();
    if choices & 2 != 0 {
        limits.hash_max_listpack_entries = 1;
        limits.list_max_listpack_size = 1;
        limits.set_max_listpack_entries = 1;
        limits.zset_max_listpack_entries = 1;
        limits.stream_node_max_entries = 1;
    }
    // Most inputs are refused, which is as it should be.
    let _ = load(header, records, 4 * usize::from(choices >> 2) + 1, limits);
});
