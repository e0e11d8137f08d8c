//! Encodings built by hand: the old ones that no peer writes any more, and unsound ones.

use rondo_rdb::{Checksum, Options, Payload, check, dump};
use rondo_store::rope::CHUNK_BYTES;
use rondo_store::{Content, Contents, Value};

use crate::support::load;

/// A file with no checksum.
fn file(records: &[u8]) -> Vec<u8> {
    [b"REDIS0009", records, b"\xff", &[0; 8]].concat()
}

/// A file with one key, `k`, whose value starts at offset 12.
pub fn file_with(code: u8, value: &[u8]) -> Vec<u8> {
    file(&[&[code, 1, b'k'], value].concat())
}

fn string(bytes: &[u8]) -> Vec<u8> {
    [&[0x80][..], &(bytes.len() as u32).to_be_bytes(), bytes].concat()
}

/// Takes each element with its tag.
fn ziplist(elements: &[&[u8]]) -> Vec<u8> {
    let (mut body, mut previous) = (Vec::new(), 0u32);
    for element in elements {
        let start = body.len();
        match previous {
            ..254 => body.push(previous as u8),
            _ => body.extend([254].into_iter().chain(previous.to_le_bytes())),
        }
        body.extend(*element);
        previous = (body.len() - start) as u32;
    }
    let end = 10 + body.len() as u32;
    let sizes = [end + 1, end - previous].map(u32::to_le_bytes).concat();
    string(&[&sizes[..], &[elements.len() as u8, 0], &body, b"\xff"].concat())
}

fn listpack_of(count: usize, body: &[u8]) -> Vec<u8> {
    let size = 7 + body.len() as u32;
    string(&[&size.to_le_bytes()[..], &[count as u8, 0], body, b"\xff"].concat())
}

/// Takes short strings and small numbers, between spaces.
fn listpack(words: &str) -> Vec<u8> {
    let element = |word: &str| match word.parse::<u8>() {
        Ok(number) => vec![number, 1],
        Err(_) => [&[0x80 | word.len() as u8], word.as_bytes(), &[1 + word.len() as u8]].concat(),
    };
    listpack_of(words.split(' ').count(), &words.split(' ').flat_map(element).collect::<Vec<_>>())
}

/// 1-0 with `f=a`, 2-0 deleted, and 3-0 with names of its own.
const NODE: &str = "2 1 1 f 0 2 0 0 a 4 3 1 0 b 4 0 2 0 1 g c 6";

/// A stream of one node, up to its counters.
fn stream(node: &str, rest: &[u8]) -> Vec<u8> {
    [&[1], &*string(&(1u128 << 64).to_be_bytes()), &listpack(node), rest].concat()
}

/// Up to the end of a group `g`, at 3-0, in which `ann` holds `held` and 3-0 is pending.
fn old_stream(held: u128) -> Vec<u8> {
    let (pending, held) = ((3u128 << 64).to_be_bytes(), (held << 64).to_be_bytes());
    let group =
        [&b"\x01g\x03\x00\x01"[..], &pending, &[7; 8], b"\x01\x01\x03ann", &[7; 8], &[1], &held];
    stream(NODE, &[&[2, 3, 0, 1], &*group.concat()].concat())
}

pub fn sound_values() -> Vec<(u8, Vec<u8>, &'static str)> {
    let numbers: [&[u8]; 7] = [
        b"\xfd",
        b"\xfe\x80",
        b"\xc0\x00\x80",
        b"\xf0\x00\x00\x80",
        b"\xd0\x00\x00\x00\x80",
        b"\xe0\x00\x00\x00\x00\x01\x00\x00\x00",
        b"\x80\x00\x00\x00\x01z",
    ];
    let quicklist = [&[3], &*ziplist(&[b"\x01a"]), &ziplist(&[]), &ziplist(&[b"\x40\x01b"])];
    vec![
        (0, b"\xc3\x05\x0a\x00a\xe0\x00\x00".into(), "string aaaaaaaaaa"),
        (1, b"\x02\x01a\xc1\x18\xfc".into(), "list a -1000"),
        (2, b"\x02\x01a\xc0\x07".into(), "set 7 a"),
        (3, b"\x03\x01a\x031.5\x01b\xfe\x01c\xff".into(), "zset c=-inf a=1.5 b=inf"),
        (5, [&b"\x01\x01a"[..], &2.5f64.to_le_bytes()].concat(), "zset a=2.5"),
        (9, string(b"\x02\x01a\x01\x02x..\x01b\x00\x00\xff"), "hash a=x b="),
        (10, ziplist(&numbers), "list 12 -128 -32768 -8388608 -2147483648 4294967296 z"),
        (11, string(b"\x02\0\0\0\x02\0\0\0\xff\xff\x05\0"), "set -1 5"),
        (12, ziplist(&[b"\x01a", b"\x030.5", b"\x01b", b"\xf3"]), "zset a=0.5 b=2"),
        (13, ziplist(&[b"\x01a", b"\xf2"]), "hash a=1"),
        (14, quicklist.concat(), "list a b"),
        (15, old_stream(3), "stream 1-0 f=a 3-0 g=c group g read Some(2) 3-0:ann"),
        (17, listpack("a 1 b 1"), "zset a=1 b=1"),
        (18, [b"\x02\x01\x01a\x02", &*listpack("b 3")].concat(), "list a b 3"),
        (22, b"\x02\x09\x01a\x01x\x00\x01b\x01y".into(), "hash a=x@9 b=y"),
        (23, listpack("a x 9 b y 0"), "hash a=x@9 b=y"),
        (24, b"\x09\0\0\0\0\0\0\0\x01\x02\x01a\x01x".into(), "hash a=x@10"),
        (26, stream(NODE, b"\x02\x03\0\x01\0\x02\0\x03\0\x05\x05\0\0\0"), "stream 1-0 f=a 3-0 g=c"),
    ]
}

#[test]
fn old_encodings_load_however_they_are_cut() {
    for (code, value, expected) in sound_values() {
        for packet_bytes in [1, 3, 1000] {
            let loaded = load(&file_with(code, &value), packet_bytes);
            assert_eq!(loaded, Ok(vec![format!("0 k: {expected}")]), "type {code}");
        }
    }
}

#[test]
fn long_elements_load_with_their_wide_sizes() {
    let long = "x".repeat(16378);
    let zipped = ziplist(&[&[b"\x7f\xfa", long.as_bytes()].concat(), b"\xf1"]);
    assert_eq!(load(&file_with(10, &zipped), 999), Ok(vec![format!("0 k: list {long} 0")]));
    for suffix in [&b"\x7f\xff"[..], b"\x00\xff\xff"] {
        let packed = listpack_of(1, &[b"\xf0\xfa\x3f\0\0", long.as_bytes(), suffix].concat());
        assert_eq!(load(&file_with(20, &packed), 999), Ok(vec![format!("0 k: set {long}")]));
    }
}

#[test]
fn attributes_apply_to_the_next_key_only() {
    let records = b"\xfe\x02\xfb\x09\x01\xf4\x01\x01\x01\xfd\x05\0\0\0\xf8\x3c\x00\xc0\x07\x01a\
                    \x00\x01b\x01c\x02\x05empty\x00\xfa\x02x\n\x01y";
    let expected = ["2 7 until 5000 IdleSeconds(60): string a", "2 b: string c"];
    assert_eq!(load(&file(records), 1).unwrap(), expected);
    let report = "format: REDIS0009\nbytes: 58\naux x\\n: y\nfunction libraries: 0\n\
                  db2 string keys: 2\nkeys: 2\nkeys with a deadline: 1\nempty keys: 1";
    let with_commands = [&*file(records), b"*1\r\n"].concat();
    assert_eq!(check(&*with_commands).unwrap().to_string(), report);
}

#[test]
fn unsound_values_are_refused_with_their_key_and_offset() {
    let nan = [&b"\x01\x01a"[..], &f64::NAN.to_le_bytes()].concat();
    let repeated_id = "2 0 1 f 0 2 0 0 a 4 2 0 0 b 4";
    for (code, value, offset, expected) in [
        (0, b"\xc3\x02\x05\x20\x00".into(), 12, "a compressed string is damaged"),
        (0, b"\x81\x01\0\0\0\0\0\0\0".into(), 12, "a string claims more than 1 TiB"),
        (0, b"\x80\x7f\0\0\0".into(), 12, "the data ends too early"),
        (2, b"\x02\x011\xc0\x01".into(), 15, "a set has a member twice"),
        (3, b"\x01\x01a\xfd".into(), 15, "a score is not a number"),
        (3, b"\x02\x01a\x011\x01a\x012".into(), 19, "a sorted set has a member twice"),
        (5, nan, 15, "a score is not a number"),
        (9, string(b"\x02\x01a\x01\x00x\xff"), 12, "a zipmap has the wrong count"),
        (11, string(b"\x02\0\0\0\x02\0\0\0\x05\0\x05\0"), 12, "an intset is out of order"),
        (11, string(b"\x02\0\0\0\xff\xff\xff\xff"), 12, "an intset has the wrong count"),
        (13, ziplist(&[b"\x01a"]), 12, "a packed collection has an element too few"),
        (15, stream(repeated_id, b"\x02\x03\0\0"), 34, "a stream is out of order"),
        (15, stream(NODE, b"\x03\x03\0\0"), 95, "a stream has the wrong length"),
        (15, stream(NODE, b"\x02\x02\0\0"), 97, "a stream's last id is below its last entry's"),
        (15, old_stream(1), 143, "a consumer holds an entry that is not its own"),
        (16, listpack("a 1 a 2"), 12, "a hash has a field twice"),
        (17, listpack("a 2 b 1"), 12, "a packed sorted set is out of order"),
        (20, listpack_of(2, b"\x01\x01"), 12, "a listpack has the wrong count"),
        (20, listpack_of(1, b"\x01\x02"), 12, "a listpack element has the wrong size"),
        (99, vec![], 10, "the type number 99 is not supported"),
    ] {
        let error = load(&file_with(code, &value), 1).unwrap_err();
        assert_eq!(error.to_string(), format!("at offset {offset}, in key \"k\": {expected}"));
    }
}

#[test]
fn unsound_files_are_refused() {
    for (bytes, expected) in [
        (vec![], "at offset 0: this is not an RDB file"),
        (b"REDIS0080".into(), "at offset 0: this is not an RDB file"),
        (b"REDIS0015".into(), "at offset 0: RDB version 15 is not supported"),
        (b"REDIS0010\xff12345678".into(), "at offset 10: the checksum is wrong"),
        (b"REDIS0014\xf3".into(), "at offset 9: a module's metadata on a key is not supported"),
        (file(b"\0\x01a\0\0\x01a\0"), "at offset 16, in key \"a\": the key comes twice"),
    ] {
        assert_eq!(check(&*bytes).unwrap_err().to_string(), expected);
    }
}

#[test]
fn a_long_string_comes_back_with_its_zeros_shared() {
    let mut bytes = vec![0; 5 * CHUNK_BYTES + 7];
    bytes[CHUNK_BYTES - 9000..][..18_000].copy_from_slice(&b"abcdefghi".repeat(2000));
    bytes[4 * CHUNK_BYTES] = 1;
    let value = Value::String(bytes.as_slice().into());
    for compresses in [true, false] {
        let payload = dump(Content::Value(&value), Options { compresses, ..Options::default() });
        let (payload, decoder) = (payload.unwrap(), &mut crate::support::decoder());
        let contents = Payload::open(&payload, Checksum::Verify).unwrap().decode(decoder);
        let Ok(Contents::Value(Value::String(rope))) = contents else { panic!("it is no rope") };
        assert!(rope.text() == bytes.as_slice());
        let chunks = Vec::from_iter(rope.text().slices(..).map(<[u8]>::as_ptr));
        assert_eq!(chunks[2], chunks[3]);
    }
}
