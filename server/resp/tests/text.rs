//! Numbers and patterns. The expected values are what Redis 8.8 answers.

use rondo_resp::glob::{matches, matches_ignoring_case};
use rondo_resp::number::{DoubleText, LongDouble, parse_f64, parse_f64_leniently};

#[test]
fn doubles_are_read_and_shown_as_in_redis() {
    for (text, shown) in [
        ("0x10", "16"),
        ("-0X.8p-1", "-0.25"),
        ("+5.", "5"),
        ("-INFINITY", "-inf"),
        ("-0", "-0"),
        ("0e999999999999999999999", "0"),
        ("5e-324", "5e-324"),
        ("4611686018427387904", "4611686018427387904"),
        ("5e18", "5e+18"),
        ("12345678901234e7", "123456789012340000000"),
        ("0.000001", "0.000001"),
        ("0.0000001", "1e-7"),
        ("0.00012345", "1.2345e-4"),
        ("1234.56789012", "1234.56789012"),
        ("12345.6789012345", "1.23456789012345e+4"),
    ] {
        let value = parse_f64(text.as_bytes()).expect(text);
        assert_eq!(str::from_utf8(DoubleText::new(value).as_ref()), Ok(shown));
    }
}

#[test]
fn every_double_reads_back_from_its_text() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..20_000 {
        let near_one = random.f64() * 10f64.powi(random.i32(-12..26));
        for value in [f64::from_bits(random.u64(..)), near_one] {
            let expected = (!value.is_nan()).then_some(value);
            assert_eq!(parse_f64(DoubleText::new(value).as_ref()), expected);
        }
    }
}

#[test]
fn both_widths_refuse_what_redis_refuses() {
    let texts =
        "|0x|0x.|0x1p|0xinf|1e|1e+|.|+-1|infin|infe1|nan| 1|1 |1_0|1\0|1e5000|1e-5000|0x1p99999";
    for text in texts.split('|') {
        assert_eq!(parse_f64(text.as_bytes()), None, "{text}");
        assert_eq!(LongDouble::parse(text.as_bytes()), None, "{text}");
    }
    assert_eq!(parse_f64(b"1e400"), None);
    assert_eq!(LongDouble::parse(&[b'0'; 5120]), None);
}

#[test]
fn the_ends_of_ranges_are_read_leniently() {
    for (text, value) in [("", 0.0), (" 1", 1.0), ("1\0x", 1.0), ("1e400", f64::INFINITY)] {
        assert_eq!(parse_f64_leniently(text.as_bytes()), Some(value));
    }
    assert_eq!([&b"1 "[..], b" ", b"nan"].map(parse_f64_leniently), [None; 3]);
}

#[test]
fn long_sums_print_as_in_redis() {
    let parse = |text: &str| LongDouble::parse(text.as_bytes()).expect(text);
    for (left, right, sum) in [
        ("10.5", ".1", "10.6"),
        ("1234.56789012", "0", "1234.56789012000000005"),
        ("-1e-30", "0e99999999999", "0"),
        ("0x1p-2", "-5.", "-4.75"),
        ("1e30", "0", "1000000000000000000024696061952"),
        ("-1e19", "0", "-10000000000000000000"),
    ] {
        assert_eq!((parse(left) + parse(right)).to_string(), sum);
    }
    assert!(parse("1e400").to_string().starts_with("100000000000000000002818806839475865145"));
    assert!(!(parse("1e4932") + parse("1e4932")).is_finite());
    assert!(!(parse("inf") + parse("-Infinity")).is_finite());
}

#[test]
fn patterns_follow_the_rules_of_redis() {
    for (pattern, text, expected) in [
        ("h?l*o", "heloo", true),
        ("*ab", "aab", true),
        ("*ab", "aba", false),
        ("a**", "a", true),
        ("*", "", false),
        ("", "", true),
        ("[^a]", "a", false),
        ("[z-a]x", "mx", true),
        ("[a-]", "_", true),
        ("[]a", "a", false),
        ("[\\]]", "]", true),
        ("[ab", "b", true),
        ("[^", "b", true),
        ("\\*", "a", false),
        ("a\\", "a\\", true),
        ("A", "a", false),
    ] {
        assert_eq!(matches(pattern.as_bytes(), text.as_bytes()), expected, "{pattern} on {text}");
    }
    assert!(matches_ignoring_case(b"MAX[L-N]*", b"maxmemory"));
}

#[test]
fn many_stars_take_neither_stack_nor_exponential_time() {
    let text = "a".repeat(100_000);
    assert!(!matches(("a*".repeat(1000) + "b").as_bytes(), text.as_bytes()));
    assert!(matches(("*".repeat(50_000) + "a*").as_bytes(), text.as_bytes()));
}

#[test]
fn a_pattern_with_over_a_thousand_runs_of_stars_matches_nothing() {
    let text = "a".repeat(3000);
    for (piece, end) in [("*?", ""), ("*?", "*"), ("**?", "**")] {
        let has_match = |count| matches((piece.repeat(count) + end).as_bytes(), text.as_bytes());
        assert!(has_match(1000) && !has_match(1001), "{piece} and {end}");
    }
    assert!(matches(("[*a]".repeat(1001) + "*").as_bytes(), text.as_bytes()));
}
