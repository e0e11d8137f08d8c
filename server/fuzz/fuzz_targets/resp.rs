//! The parser gives the same requests and the same error however its input is cut.

#![no_main]

use rondo_resp::{Parser, ProtocolError, Requests};

const BULK_MAX_BYTES: usize = 1000;

/// All arguments, where each request ends, and the error that stopped the parser.
fn parse(input: &[u8], packet_bytes: usize) -> (Vec<Vec<u8>>, Vec<usize>, Option<ProtocolError>) {
    let (mut parser, mut requests) = (Parser::default(), Requests::default());
    let (mut start, mut end, mut ends) = (0, 0, Vec::new());
    let error = loop {
        match parser.parse(&input[start..end], BULK_MAX_BYTES, &mut requests) {
            Ok(Some(len)) => {
                start += len;
                ends.push(start);
            }
            Ok(None) if end < input.len() => end = input.len().min(end + packet_bytes),
            stop => break stop.err(),
        }
    };
    (requests.slice(0..requests.len()).map(<[u8]>::to_vec).collect(), ends, error)
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    if let [cut, input @ ..] = data {
        assert_eq!(parse(input, usize::from(*cut) + 1), parse(input, input.len()));
    }
});
