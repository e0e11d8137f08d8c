//! Chooses cipher suites by OpenSSL's notation, which `tls-ciphers` and `tls-ciphersuites` use.
//!
//! A name that rustls lacks matches nothing, so a list can only narrow its choice.

use rustls::SupportedCipherSuite;
use rustls::crypto::ring::cipher_suite::*;

/// The classes that every suite here belongs to.
const COMMON_CLASSES: &str = "ALL DEFAULT HIGH ECDH ECDHE EECDH kECDHE kEECDH TLSv1.2";

/// A suite, and its name followed by its other classes.
type Row = (SupportedCipherSuite, &'static str);

static TLS12_SUITES: [Row; 6] = [
    (
        TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384,
        "ECDHE-ECDSA-AES256-GCM-SHA384 ECDSA aECDSA AES AES256 AESGCM",
    ),
    (TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384, "ECDHE-RSA-AES256-GCM-SHA384 aRSA AES AES256 AESGCM"),
    (
        TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256,
        "ECDHE-ECDSA-CHACHA20-POLY1305 ECDSA aECDSA CHACHA20",
    ),
    (TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256, "ECDHE-RSA-CHACHA20-POLY1305 aRSA CHACHA20"),
    (
        TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256,
        "ECDHE-ECDSA-AES128-GCM-SHA256 ECDSA aECDSA AES AES128 AESGCM",
    ),
    (TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256, "ECDHE-RSA-AES128-GCM-SHA256 aRSA AES AES128 AESGCM"),
];

static TLS13_SUITES: [Row; 3] = [
    (TLS13_AES_256_GCM_SHA384, "TLS_AES_256_GCM_SHA384"),
    (TLS13_CHACHA20_POLY1305_SHA256, "TLS_CHACHA20_POLY1305_SHA256"),
    (TLS13_AES_128_GCM_SHA256, "TLS_AES_128_GCM_SHA256"),
];

/// The suites of both versions, in order of preference.
pub fn select(tls12_list: &[String], tls13_list: &[String]) -> Vec<SupportedCipherSuite> {
    let rows = [filter(&TLS13_SUITES, tls13_list), filter(&TLS12_SUITES, tls12_list)];
    rows.into_iter().flatten().map(|(suite, _)| *suite).collect()
}

/// A term adds its suites; with `-` it removes them, with `!` for good, and with `+` it moves
/// them to the end.
fn filter<'a>(rows: &'a [Row], list: &[String]) -> Vec<&'a Row> {
    let mut available: Vec<_> = rows.iter().collect();
    if list.is_empty() {
        return available;
    }
    let mut chosen: Vec<&Row> = Vec::new();
    for term in list.iter().flat_map(|word| word.split([':', ','])) {
        let is_named = |row: &Row| matches(row, term.trim_start_matches(['!', '-', '+']));
        match term.chars().next() {
            Some('!') => {
                available.retain(|row| !is_named(row));
                chosen.retain(|row| !is_named(row));
            }
            Some('-') => available.extend(chosen.extract_if(.., |row| is_named(row))),
            Some('+') => chosen.sort_by_key(|row| is_named(row)),
            _ => chosen.extend(available.extract_if(.., |row| is_named(row))),
        }
    }
    chosen
}

/// `A+B` names the suites that are in both classes.
fn matches((_, classes): &Row, term: &str) -> bool {
    let classes = || classes.split(' ').chain(COMMON_CLASSES.split(' '));
    term.split('+').all(|wanted| classes().any(|class| class == wanted))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_choose_and_order_as_in_openssl() {
        let cases: [(&str, &[usize]); 6] = [
            ("DEFAULT:!MEDIUM", &[0, 1, 2, 3, 4, 5]),
            ("ECDHE-RSA-AES128-GCM-SHA256:RC4-MD5:EECDH+CHACHA20", &[5, 2, 3]),
            ("!AES128,HIGH,AES128", &[0, 1, 2, 3]),
            ("aRSA:-AES256:AES256+aRSA", &[3, 5, 1]),
            ("aRSA:+CHACHA20:@STRENGTH", &[1, 5, 3]),
            ("DES", &[]),
        ];
        for (list, indexes) in cases {
            let chosen = filter(&TLS12_SUITES, &[list.to_owned()]);
            assert_eq!(chosen, Vec::from_iter(indexes.iter().map(|i| &TLS12_SUITES[*i])), "{list}");
        }
    }
}
