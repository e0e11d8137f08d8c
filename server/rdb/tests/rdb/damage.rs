//! Damage never causes a panic, and whatever is accepted can be saved and loaded again.

use rondo_rdb::{Checksum, ErrorKind, Flavor, Options, Payload, dump};
use rondo_store::bloom::Design;
use rondo_store::{Bloom, Content, Contents};

use crate::encodings::{file_with, sound_values};
use crate::support::{content, decoder, describe, load, save, split};

#[test]
fn mutated_values_are_refused_or_survive_another_save() {
    let (mut random, mut accepted_count) = (fastrand::Rng::with_seed(1), 0);
    let options = Options { flavor: Flavor::Valkey, ..Options::default() };
    for (code, value, _) in sound_values() {
        for _ in 0..100 + 20 * value.len() {
            let mut file = file_with(code, &value);
            for _ in 0..random.usize(1..4) {
                let at = random.usize(9..file.len() - 9);
                match random.u8(..8) {
                    0 => file.insert(at, random.u8(..)),
                    1 => file[at] = file[at].wrapping_add(1),
                    2 | 3 => file[at] = [0, 0x7f, 0x80, 0x81, 0xc3, 0xf4, 0xff][random.usize(..7)],
                    _ => file[at] ^= 1 << random.u8(..8),
                }
            }
            let loaded = load(&file, file.len());
            assert_eq!(load(&file, random.usize(1..9)).is_ok(), loaded.is_ok());
            if loaded.is_ok() {
                let saved = save(&split(&file, file.len()).unwrap(), options).unwrap();
                assert_eq!(load(&saved, saved.len()), loaded);
                accepted_count += 1;
            }
        }
    }
    assert!(accepted_count > 100, "only {accepted_count} mutations reached the writer");
}

#[test]
fn every_cut_and_every_flipped_bit_of_a_saved_file_is_noticed() {
    for (code, value, _) in sound_values() {
        let batches = split(&file_with(code, &value), 1000).unwrap();
        let file = save(&batches, Options::default()).unwrap();
        for at in 0..file.len() {
            assert_eq!(load(&file[..at], 1000).unwrap_err().fault, ErrorKind::Truncated);
            let mut flipped = file.clone();
            flipped[at] ^= 1 << (at % 8);
            assert!(load(&flipped, 1000).is_err(), "byte {at} of type {code}");
        }
    }
}

#[test]
fn payloads_are_checked_outside_and_inside() {
    let fault = |bytes: &[u8], checksum| {
        let mut decoder = decoder();
        let decoded = Payload::open(bytes, checksum).and_then(|it| it.decode(&mut decoder));
        decoded.err().map(|error| error.fault)
    };
    let mut payload = dump(Content::Inline(b"abc"), Options::default()).unwrap();
    payload[2] = b'x';
    assert_eq!(fault(&payload, Checksum::Verify), Some(ErrorKind::Checksum));
    assert_eq!(fault(&payload, Checksum::Ignore), None);
    for (body, expected) in [
        (&b"\0"[..], ErrorKind::Truncated),
        (b"\0\x01a\x63\0", ErrorKind::UnknownVersion(99)),
        (b"\x02\0\x0a\0", ErrorKind::Damaged("a collection is empty")),
        (b"\0\x01ab\x0a\0", ErrorKind::Damaged("bytes follow the value")),
        (b"\x01\x81\xff\xff\xff\xff\xff\xff\xff\xff\x0a\0", ErrorKind::Truncated),
    ] {
        assert_eq!(fault(&[body, &[0; 8]].concat(), Checksum::Verify), Some(expected));
    }
}

#[test]
fn a_bloom_filter_survives_a_file_and_any_flipped_bit_is_handled() {
    let mut bloom = Bloom::new(Design { capacity: 4, ..Design::default() }).unwrap();
    (0..9).for_each(|item| _ = bloom.insert(&[item]));
    let contents = Contents::Value(bloom.into());
    let payload = dump(content(&contents), Options::default()).unwrap();
    let mut file = file_with(payload[0], &payload[1..payload.len() - 10]);
    assert!(load(&file, 1).unwrap()[0].ends_with(&describe(&contents)));
    for bit in 9 * 8..file.len() * 8 {
        file[bit / 8] ^= 1 << (bit % 8);
        assert_eq!(load(&file, 3).is_ok(), load(&file, file.len()).is_ok());
        file[bit / 8] ^= 1 << (bit % 8);
    }
}
