//! The parser gives the same requests and the same error wherever its input is cut.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rondo_resp::{FastParser, Parser, ProtocolError, Requests, name_word};

type Outcome = (Vec<Vec<Vec<u8>>>, Option<ProtocolError>);

/// Parses `input` as if it arrived in packets that end at `cuts`. Skimming must change nothing.
fn parse(input: &[u8], cuts: impl IntoIterator<Item = usize> + Clone) -> Outcome {
    let outcome = read(input, cuts.clone(), false);
    assert_eq!(read(input, cuts, true), outcome, "skimmed");
    outcome
}

fn read(input: &[u8], cuts: impl IntoIterator<Item = usize>, uses_fast_parser: bool) -> Outcome {
    let (mut parser, mut start, mut found) = (Parser::default(), 0, Vec::new());
    let mut requests = Requests::default();
    for end in cuts.into_iter().chain([input.len()]) {
        loop {
            if uses_fast_parser
                && let Some(mut fast_parser) =
                    FastParser::new(&parser, &input[start..end], &mut requests)
            {
                let mut kept = Vec::new();
                while let Some(head) = fast_parser.head()
                    && let Some((request, word)) =
                        fast_parser.read(head, 1000, |request| name_word(request.get(0)?))
                {
                    assert_eq!((head.word, head.argument_count), (word, request.len()));
                    kept.push(request);
                }
                while let Some((head, name)) = fast_parser.long_head()
                    && let Some((request, is_named)) =
                        fast_parser.read(head, 1000, |request| Some(request.get(0)? == name))
                {
                    assert!(is_named && head.argument_count == request.len());
                    kept.push(request);
                }
                start += fast_parser.finish();
                found.extend(
                    kept.into_iter()
                        .map(|request| requests.slice(request).map(<[u8]>::to_vec).collect()),
                );
            }
            let first = requests.len();
            match parser.parse(&input[start..end], 1000, &mut requests) {
                Ok(Some(len)) => start += len,
                Ok(None) => break,
                Err(error) => return (found, Some(error)),
            }
            found.push(requests.slice(first..requests.len()).map(<[u8]>::to_vec).collect());
        }
    }
    (found, None)
}

fn encode(request: &[Vec<u8>]) -> Vec<u8> {
    let mut bytes = format!("*{}\r\n", request.len()).into_bytes();
    for argument in request {
        bytes.extend(format!("${}\r\n", argument.len()).bytes());
        bytes.extend(argument.iter().chain(b"\r\n"));
    }
    bytes
}

fn assert_every_split_gives(input: &[u8], expected: &Outcome) {
    for cut in 0..=input.len() {
        assert_eq!(&parse(input, [cut]), expected, "cut at {cut}");
    }
    assert_eq!(&parse(input, 0..input.len()), expected, "a byte at a time");
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 100,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn sound_requests_survive_every_split(
        requests in prop::collection::vec(
            prop::collection::vec(prop::collection::vec(any::<u8>(), 0..120), 0..4),
            1..4,
        )
    ) {
        let input: Vec<u8> = requests.iter().flat_map(|request| encode(request)).collect();
        assert_every_split_gives(&input, &(requests, None));
    }

    #[test]
    fn noise_gives_one_outcome_for_every_split(
        pieces in prop::collection::vec(
            prop::sample::select(vec!["*", "$", "1", "2", "-", "\r\n", "\n", "a", " ", "\"", "*2\r\n", "$1\r\na\r\n", "*2\r\n$3\r\nGeT\r\n", "*:\r\n", "$8\r\n"]),
            0..30,
        )
    ) {
        let input = pieces.concat().into_bytes();
        assert_every_split_gives(&input, &parse(&input, []));
    }
}

#[test]
fn inline_requests_take_either_line_ending_and_quotes() {
    let words = |words: &[&str]| words.iter().map(|word| word.as_bytes().to_vec()).collect();
    let expected = vec![words(&["GET", "a"]), words(&[]), words(&["set", "b c", "!"])];
    assert_every_split_gives(b"  GET   a\n\r\nset 'b c' \"\\x21\"\r\n", &(expected, None));
}

#[test]
fn each_fault_has_its_error() {
    let long = "1".repeat(70_000);
    for (input, error) in [
        ("*x\r\n".to_owned(), ProtocolError::ArrayLength),
        ("*3000000000\r\n".to_owned(), ProtocolError::ArrayLength),
        ("*1\r\n$-1\r\n".to_owned(), ProtocolError::BulkLength),
        ("*1\r\n$1001\r\n".to_owned(), ProtocolError::BulkLength),
        ("*1\r\nfoo\r\n".to_owned(), ProtocolError::ExpectedBulk(b'f')),
        ("get \"a\r\n".to_owned(), ProtocolError::UnbalancedQuotes),
        (format!("*{long}"), ProtocolError::ArrayHeaderTooLong),
        (format!("*1\r\n${long}"), ProtocolError::BulkHeaderTooLong),
        (long.clone(), ProtocolError::InlineTooLong),
    ] {
        assert_eq!(parse(input.as_bytes(), []), (vec![], Some(error)));
    }
}

#[test]
fn an_announced_length_reserves_nothing() {
    let mut requests = Requests::default();
    let parsed =
        Parser::default().parse(b"*2000000000\r\n$500000000\r\nab", 1 << 29, &mut requests);
    assert_eq!((parsed, requests.capacity()), (Ok(None), 0));
}

#[test]
fn the_two_bytes_after_an_argument_go_unchecked_as_in_redis() {
    let expected = (vec![vec![b"PING".to_vec()]; 2], None);
    assert_every_split_gives(b"*1\r\n$4\r\nPINGxx*1\rx$4\rxPING\r\n", &expected);
}

#[test]
fn an_unfinished_request_announces_its_length() {
    let announced =
        |input: &[u8]| Parser::default().skip_arguments(input, 1000)?.announced_len(input);
    let request = [&b"*2\r\n$4\r\nECHO\r\n$500\r\n"[..], &[b'x'; 500], b"\r\n"].concat();
    for len in 0..=request.len() {
        let expected = match len {
            8..14 => Some(14),
            20..522 => Some(522),
            _ => None,
        };
        assert_eq!(announced(&request[..len]), expected, "{len}");
    }
    for input in ["ECHO 500\r\n", "*-1\r\n$5\r\n", "*1\r\n$1001\r\n", "*1\r\n$-5\r\n"] {
        assert_eq!(announced(input.as_bytes()), None, "{input}");
    }
}

#[test]
fn requests_read_the_same_from_a_shared_buffer_and_after_it_is_given_back() {
    let long = "x".repeat(12_345);
    let frames =
        format!("--*2\r\n$4\r\nECHO\r\n$12345\r\n{long}\r\nPING a\r\n*1\r\n$4\r\nQUIT\r\n");
    let buffer = std::sync::Arc::new(frames.into_bytes());
    let mut requests = Requests::from_iter(["earlier"]);
    requests.share(&buffer);
    let mut end = 2;
    while let Some(len) = Parser::default().parse(&buffer[end..], 1 << 20, &mut requests).unwrap() {
        end += len;
    }
    let expected = ["earlier", "ECHO", &long, "PING", "a", "QUIT"].map(str::as_bytes);
    let check = |requests: &Requests| {
        assert!((0..requests.len()).filter_map(|index| requests.get(index)).eq(expected));
        assert!(requests.slice(1..3).eq(expected[1..3].iter().copied()));
    };
    check(&requests);
    assert_eq!(requests.get(2).unwrap().as_ptr(), buffer[24..].as_ptr());

    requests.unshare(1, 2..end);
    assert_eq!(std::sync::Arc::strong_count(&buffer), 1);
    requests.push(b"taken back");
    requests.truncate(expected.len());
    check(&requests);
}
