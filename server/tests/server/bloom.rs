//! Bloom filters.

use crate::support::*;

/// The dump that the manual of `BF.SCANDUMP` shows, of `BF.RESERVE bf 0.1 10` with `item1` added.
const MANUAL_HEADER: &[u8] = b"\x01\0\0\0\0\0\0\0\x01\0\0\0\x05\0\0\0\x02\0\0\0\x08\0\0\0\0\0\0\0\
    @\0\0\0\0\0\0\0\x01\0\0\0\0\0\0\0\x9a\x99\x99\x99\x99\x99\xa9?J\xf7\xd4\x9e\xde\xf0\x18@\
    \x05\0\0\0\n\0\0\0\0\0\0\0\0";
const MANUAL_BITS: &[u8] = b"\x01\x08\0\x80\0\x04 \0";

#[test]
fn items_are_added_found_and_counted() {
    check_transcript(
        "BF.EXISTS f a => :0
         BF.MEXISTS f a b => [:0, :0]
         BF.CARD f => :0
         BF.INFO f => -ERR not found
         BF.INSERT f NOCREATE ITEMS a => -ERR not found
         BF.ADD f a => :1
         BF.ADD f a => :0
         BF.MADD f a b => [:0, :1]
         BF.INSERT f CAPACITY 5 ITEMS b c => [:0, :1]
         BF.MEXISTS f a d c => [:1, :0, :1]
         BF.CARD f => :3
         BF.INFO f => [+Capacity, :100, +Size, :240, +Number of filters, :1, +Number of items inserted, :3, +Expansion rate, :2]
         BF.INFO f items => [:3]
         BF.RESERVE f 0.1 10 => -ERR item exists",
    );
}

#[test]
fn a_full_filter_grows_unless_it_is_fixed() {
    check_transcript(
        "BF.INSERT f CAPACITY 2 EXPANSION 3 ITEMS a b c => [:1, :1, :1]
         BF.INFO f CAPACITY => [:8]
         BF.INFO f FILTERS => [:2]
         BF.RESERVE g 0.001 2 NONSCALING => +OK
         BF.MADD g a b c a => [:1, :1, -ERR non scaling filter is full, :0]
         BF.ADD g d => -ERR non scaling filter is full
         BF.INFO g EXPANSION => [nil]",
    );
}

#[test]
fn bad_arguments_create_nothing() {
    check_transcript(
        "BF.RESERVE f x 10 => -ERR bad error rate
         BF.RESERVE f 1 10 => -ERR error rate must be in the range (0.000000, 1.000000)
         BF.RESERVE f 0.1 0 => -ERR capacity must be in the range [1, 1073741824]
         BF.RESERVE f 0.1 1 EXPANSION -1 => -ERR expansion must be in the range [0, 32768]
         BF.RESERVE f 0.1 1 EXPANSION 2 NONSCALING => -ERR Nonscaling filters cannot expand
         BF.RESERVE f 0.1 1 WHAT => -ERR syntax error
         BF.INSERT f ERROR 1e-300 CAPACITY 1000000000 ITEMS a => -ERR a filter cannot have 4 GiB or more than 1024 sub-filters
         BF.INSERT f NONSCALING ITEMS => -ERR wrong number of arguments for 'bf.insert' command
         BF.LOADCHUNK f 1 junk => -ERR received bad data
         BF.LOADCHUNK f 5 junk => -ERR not found
         BF.INFO f => -ERR not found
         BF.ADD f a
         BF.LOADCHUNK f 2 junk => -ERR invalid chunk - it lies outside the filter
         BF.LOADCHUNK f 147 junk => -ERR invalid chunk - it lies outside the filter
         BF.SCANDUMP f 9223372036854775807 => [:0, \"\"]
         SET s 1
         BF.ADD s a => -WRONGTYPE Operation against a key holding the wrong kind of value",
    );
}

#[test]
fn resp3_has_booleans_and_maps() {
    check_transcript(
        "HELLO 3
             BF.MADD f a a => [#t, #f]
             BF.EXISTS f a => #t
             BF.INFO f CAPACITY => {+Capacity: :100}",
    );
}

#[test]
fn a_dump_is_the_one_in_the_manual() {
    with_client(|client| {
        client.check_all("BF.RESERVE bf 0.1 10\nBF.ADD bf item1\nBF.SCANDUMP bf 9 => [:0, \"\"]");
        assert_eq!(client.call("BF.SCANDUMP bf 0").items()[1].bytes(), MANUAL_HEADER);
        assert_eq!(client.call("BF.SCANDUMP bf 1").items()[1].bytes(), MANUAL_BITS);
    });
}

#[test]
fn a_filter_of_several_layers_is_copied_in_pieces() {
    with_client(|client| {
        let items = (0..200).map(|number| format!("{number} ")).collect::<String>();
        client.call(&format!("BF.INSERT f CAPACITY 100 EXPANSION 10000 ITEMS {items}"));
        let (mut cursor, mut piece_count) = (0, 0);
        loop {
            let piece = client.call(&format!("BF.SCANDUMP f {cursor}"));
            cursor = piece.items()[0].integer();
            if cursor == 0 {
                break;
            }
            let cursor = cursor.to_string();
            let request = [b"BF.LOADCHUNK", &b"g"[..], cursor.as_bytes(), piece.items()[1].bytes()];
            assert_eq!(client.call_args(&request).to_string(), "+OK");
            piece_count += 1;
        }
        assert_eq!(piece_count, 4);
        assert_eq!(client.call("BF.INFO g"), client.call("BF.INFO f"));
        let found = client.call(&format!("BF.MEXISTS g {items}"));
        assert!(found.items().iter().all(|answer| answer.integer() == 1));
    });
}
