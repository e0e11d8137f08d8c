//! The records of a TLS 1.3 connection whose handshake is over (RFC 8446, sections 5 and 7).
//!
//! OpenSSL 3 looks its parameters up by name for each record, and takes about twice as long over a
//! short request as this does. It has checked the peer and agreed on the secrets, and the ciphers
//! are `ring`'s, so only the framing is here.

use std::mem;

use ring::aead::{self, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::hkdf::{self, KeyType, Prk};
use rondo_resp::Output;

use super::InputEnd;

/// The most plain bytes that a record holds.
pub const CONTENT_BYTES: usize = 16 << 10;
const HEADER_BYTES: usize = 5;
const TAG_BYTES: usize = 16;
/// The content, its type, and the tag. Padding counts as content.
const BODY_MAX_BYTES: usize = CONTENT_BYTES + 1 + TAG_BYTES;
/// AES-GCM keeps its margin of safety for this many full records under one key.
const RECORDS_PER_KEY: u64 = 1 << 24;

// The types of content.
const ALERT: u8 = 21;
const HANDSHAKE: u8 = 22;
const APPLICATION_DATA: u8 = 23;
/// The type and length of the only handshake message that a client may still send.
const KEY_UPDATE: [u8; 4] = [24, 0, 0, 1];

// The alerts.
const CLOSE_NOTIFY: u8 = 0;
const UNEXPECTED_MESSAGE: u8 = 10;
const BAD_RECORD_MAC: u8 = 20;
const RECORD_OVERFLOW: u8 = 22;
const ILLEGAL_PARAMETER: u8 = 47;
const DECODE_ERROR: u8 = 50;
const USER_CANCELED: u8 = 90;

#[derive(Clone, Copy)]
pub struct Suite(&'static aead::Algorithm, hkdf::Algorithm);

impl Suite {
    pub fn named(name: &str) -> Option<Suite> {
        Some(match name {
            "TLS_AES_128_GCM_SHA256" => Suite(&aead::AES_128_GCM, hkdf::HKDF_SHA256),
            "TLS_AES_256_GCM_SHA384" => Suite(&aead::AES_256_GCM, hkdf::HKDF_SHA384),
            "TLS_CHACHA20_POLY1305_SHA256" => Suite(&aead::CHACHA20_POLY1305, hkdf::HKDF_SHA256),
            _ => return None,
        })
    }
}

/// The keys of one direction, and the number of records that they have protected.
struct TrafficKeys {
    suite: Suite,
    secret: Prk,
    key: LessSafeKey,
    iv: [u8; NONCE_LEN],
    record_count: u64,
}

impl TrafficKeys {
    fn new(suite: Suite, secret: &[u8]) -> TrafficKeys {
        let secret = Prk::new_less_safe(suite.1, secret);
        let key = UnboundKey::new(suite.0, &expand(&secret, b"key", suite.0.key_len()));
        let key = LessSafeKey::new(key.expect("the key has its cipher's length"));
        let iv = expand(&secret, b"iv", NONCE_LEN).try_into().expect("it has a nonce's length");
        TrafficKeys { suite, secret, key, iv, record_count: 0 }
    }

    fn update(&mut self) {
        *self =
            TrafficKeys::new(self.suite, &expand(&self.secret, b"traffic upd", self.suite.1.len()));
    }

    fn next_nonce(&mut self) -> Nonce {
        let mut nonce = self.iv;
        let count = self.record_count.to_be_bytes();
        nonce.iter_mut().rev().zip(count.iter().rev()).for_each(|(byte, count)| *byte ^= count);
        self.record_count += 1;
        Nonce::assume_unique_for_key(nonce)
    }

    /// Turns `content` into a record, and appends that.
    fn seal(&mut self, kind: u8, content: &mut Vec<u8>, outgoing: &mut Output) {
        content.push(kind);
        let [high, low] = ((content.len() + TAG_BYTES) as u16).to_be_bytes();
        let (header, nonce) = ([APPLICATION_DATA, 3, 3, high, low], self.next_nonce());
        let sealed = self.key.seal_in_place_append_tag(nonce, Aad::from(header), content);
        sealed.expect("a record is short enough for every cipher");
        outgoing.push(&header);
        outgoing.push(content);
    }

    /// Gives the type and content of a whole record, or the alert that refuses it.
    fn open<'a>(&mut self, record: &'a mut [u8]) -> Result<(u8, &'a [u8]), u8> {
        let ((header, body), nonce) = (record.split_at_mut(HEADER_BYTES), self.next_nonce());
        let padded = self.key.open_in_place(nonce, Aad::from(header), body);
        let padded = padded.or(Err(BAD_RECORD_MAC))?;
        let end = padded.iter().rposition(|&byte| byte != 0).ok_or(UNEXPECTED_MESSAGE)?;
        Ok((padded[end], &padded[..end]))
    }
}

/// `HKDF-Expand-Label`, with an empty context.
fn expand(secret: &Prk, label: &[u8], len: usize) -> Vec<u8> {
    struct Length(usize);
    impl KeyType for Length {
        fn len(&self) -> usize {
            self.0
        }
    }
    const PREFIX: &[u8] = b"tls13 ";
    let lengths = [0, len as u8, (PREFIX.len() + label.len()) as u8];
    let (info, mut output) = ([&lengths, PREFIX, label, &[0]], vec![0; len]);
    let filled = secret.expand(&info, Length(len)).and_then(|keys| keys.fill(&mut output));
    filled.expect("no more is asked for than one hash gives");
    output
}

/// Moves bytes over to `record`, and returns whether it is then whole.
fn complete(record: &mut Vec<u8>, bytes: &mut &[u8]) -> Result<bool, u8> {
    let mut fill_to = |record: &mut Vec<u8>, len: usize| {
        let (taken, rest) = bytes.split_at(len.saturating_sub(record.len()).min(bytes.len()));
        record.extend_from_slice(taken);
        *bytes = rest;
        record.len() == len
    };
    fill_to(record, HEADER_BYTES);
    let [kind, _, _, high, low, ..] = record[..] else { return Ok(false) };
    match usize::from(u16::from_be_bytes([high, low])) {
        _ if kind != APPLICATION_DATA => Err(UNEXPECTED_MESSAGE),
        body_bytes @ ..=BODY_MAX_BYTES => Ok(fill_to(record, HEADER_BYTES + body_bytes)),
        _ => Err(RECORD_OVERFLOW),
    }
}

pub struct RecordCodec {
    reading: TrafficKeys,
    writing: TrafficKeys,
    /// The start of a record. Between records it holds no buffer.
    unfinished: Vec<u8>,
    /// The start of a `KeyUpdate` that is split over records.
    key_update: Vec<u8>,
    /// The peer has asked for one. It goes ahead of the next data, and answers any number of
    /// requests, so a peer that reads nothing cannot make answers pile up.
    owes_key_update: bool,
}

impl RecordCodec {
    /// `written` is all that has been sent under `own_secret`: the session tickets. No nonce may be
    /// used twice, so unless they open as the first records of that secret, this gives `None`.
    pub fn new(
        suite: Suite,
        peer_secret: &[u8],
        own_secret: &[u8],
        mut written: &[u8],
    ) -> Option<RecordCodec> {
        let mut writing = TrafficKeys::new(suite, own_secret);
        while !written.is_empty() {
            let mut record = Vec::new();
            complete(&mut record, &mut written).ok().filter(|is_whole| *is_whole)?;
            writing.open(&mut record).ok()?;
        }
        Some(RecordCodec {
            reading: TrafficKeys::new(suite, peer_secret),
            writing,
            unfinished: Vec::new(),
            key_update: Vec::new(),
            owes_key_update: false,
        })
    }

    pub fn read(
        &mut self,
        mut bytes: &[u8],
        buffer: &mut Vec<u8>,
        outgoing: &mut Output,
        deliver: &mut impl FnMut(&[u8]),
    ) -> Result<(), InputEnd> {
        while !bytes.is_empty() {
            buffer.clear();
            if !self.unfinished.is_empty() {
                *buffer = mem::take(&mut self.unfinished);
            }
            let opened = match complete(buffer, &mut bytes) {
                Ok(true) => self.reading.open(buffer),
                Ok(false) => {
                    self.unfinished = mem::take(buffer);
                    break;
                }
                Err(alert) => Err(alert),
            };
            let outcome = opened.and_then(|record| match record {
                (HANDSHAKE, content) => self.read_key_update(content).map(|()| None),
                // No other record may come between the fragments of a handshake message.
                _ if !self.key_update.is_empty() => Err(UNEXPECTED_MESSAGE),
                (APPLICATION_DATA, []) | (ALERT, [_, USER_CANCELED]) => Ok(None),
                (APPLICATION_DATA, content) => {
                    deliver(content);
                    Ok(None)
                }
                (ALERT, &[_, alert]) => Ok(Some(alert)),
                (ALERT, [_, ..]) => Err(DECODE_ERROR),
                _ => Err(UNEXPECTED_MESSAGE),
            });
            match outcome {
                Ok(None) => {}
                Ok(Some(CLOSE_NOTIFY)) => return Err(InputEnd::Closed),
                Ok(Some(alert)) => {
                    return Err(InputEnd::Failed(format!("the peer sent alert {alert}")));
                }
                Err(alert) => {
                    self.writing.seal(ALERT, &mut vec![2, alert], outgoing);
                    return Err(InputEnd::Failed(format!(
                        "a record is refused with alert {alert}"
                    )));
                }
            }
        }
        Ok(())
    }

    /// Takes a `KeyUpdate` or a fragment of one. The keys change after it, so it must end its
    /// record (sections 4.6.3 and 5.1).
    #[cold]
    fn read_key_update(&mut self, content: &[u8]) -> Result<(), u8> {
        self.key_update.extend_from_slice(content);
        let (head, body) = self.key_update.split_at(self.key_update.len().min(KEY_UPDATE.len()));
        match body {
            _ if content.is_empty() || head[0] != KEY_UPDATE[0] => Err(UNEXPECTED_MESSAGE),
            _ if !KEY_UPDATE.starts_with(head) => Err(DECODE_ERROR),
            [] => Ok(()),
            [asks_back @ (0 | 1)] => {
                self.owes_key_update |= *asks_back == 1;
                self.key_update = Vec::new();
                self.reading.update();
                Ok(())
            }
            [_] => Err(ILLEGAL_PARAMETER),
            _ => Err(UNEXPECTED_MESSAGE),
        }
    }

    /// Sends at most [`CONTENT_BYTES`], which are overwritten.
    pub fn write(&mut self, content: &mut Vec<u8>, outgoing: &mut Output) {
        if mem::take(&mut self.owes_key_update) || self.writing.record_count >= RECORDS_PER_KEY {
            self.update_own_keys(outgoing);
        }
        self.writing.seal(APPLICATION_DATA, content, outgoing);
    }

    pub fn close(&mut self, outgoing: &mut Output) {
        self.writing.seal(ALERT, &mut vec![1, CLOSE_NOTIFY], outgoing);
    }

    fn update_own_keys(&mut self, outgoing: &mut Output) {
        self.writing.seal(HANDSHAKE, &mut [&KEY_UPDATE[..], &[0]].concat(), outgoing);
        self.writing.update();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pair() -> [RecordCodec; 2] {
        let suite = Suite::named("TLS_AES_128_GCM_SHA256").unwrap();
        [(1, 2), (2, 1)]
            .map(|(peer, own)| RecordCodec::new(suite, &[peer; 32], &[own; 32], &[]).unwrap())
    }

    fn sealed(sender: &mut RecordCodec, contents: &[&[u8]]) -> Vec<u8> {
        let mut bytes_sent = Output::default();
        contents.iter().for_each(|content| sender.write(&mut content.to_vec(), &mut bytes_sent));
        bytes_sent.contiguous().into()
    }

    /// What is delivered, and whether the connection goes on.
    fn receive(
        receiver: &mut RecordCodec,
        bytes_sent: &[u8],
        packet_bytes: usize,
    ) -> (Vec<u8>, bool) {
        let (mut plain, mut buffer, mut outgoing) = (Vec::new(), Vec::new(), Output::default());
        let mut deliver = |bytes: &[u8]| plain.extend_from_slice(bytes);
        let mut read = |packet| receiver.read(packet, &mut buffer, &mut outgoing, &mut deliver);
        let goes_on = bytes_sent.chunks(packet_bytes).all(|packet| read(packet).is_ok());
        (plain, goes_on)
    }

    #[test]
    fn records_arrive_however_they_are_cut_and_across_a_worn_out_key() {
        let contents: [&[u8]; 4] = [b"one", b"", b"zeros\0\0", &[0; CONTENT_BYTES]];
        for packet_bytes in (1..60).chain([usize::MAX]) {
            let [mut sender, mut receiver] = pair();
            sender.writing.record_count = RECORDS_PER_KEY - 2;
            receiver.reading.record_count = RECORDS_PER_KEY - 2;
            let bytes_sent = sealed(&mut sender, &contents);
            assert_eq!(
                receive(&mut receiver, &bytes_sent, packet_bytes),
                (contents.concat(), true)
            );
            assert_eq!((sender.writing.record_count, receiver.unfinished.capacity()), (2, 0));
        }
    }

    #[test]
    fn nothing_is_delivered_of_a_record_that_is_changed_repeated_or_too_long() {
        let bytes_sent = sealed(&mut pair()[0], &[b"content"]);
        for bit in 0..bytes_sent.len() * 8 {
            let mut changed = [&bytes_sent[..], &[0; BODY_MAX_BYTES]].concat();
            changed[bit / 8] ^= 1 << (bit % 8);
            assert_eq!(receive(&mut pair()[1], &changed, usize::MAX), (Vec::new(), false), "{bit}");
        }
        assert_eq!(receive(&mut pair()[1], &bytes_sent.repeat(2), 9), (b"content".into(), false));
        assert_eq!(receive(&mut pair()[1], &[23, 3, 3, 0, 0], 9), (Vec::new(), false));
        let long = sealed(&mut pair()[0], &[&[1; CONTENT_BYTES + 1]]);
        assert_eq!(receive(&mut pair()[1], &long, 9), (Vec::new(), false));
    }

    /// The alert with which the records are refused.
    fn refusal(records: &[(u8, &[u8])]) -> Option<u8> {
        let [mut sender, mut receiver] = pair();
        let (mut sent, mut answer) = (Output::default(), Output::default());
        for (kind, content) in records {
            sender.writing.seal(*kind, &mut content.to_vec(), &mut sent);
        }
        receiver.read(&sent.contiguous(), &mut Vec::new(), &mut answer, &mut |_| {}).err()?;
        match sender.reading.open(&mut answer.contiguous().into_owned()) {
            Ok((ALERT, &[2, alert])) => Some(alert),
            other => panic!("{other:?} is no fatal alert"),
        }
    }

    #[test]
    fn key_updates_may_be_split_anywhere_and_get_one_answer_before_the_next_data() {
        for cuts in 0..16 {
            let [mut client, mut server] = pair();
            let (mut sent, mut fragment) = (Output::default(), Vec::new());
            for _ in 0..3 {
                for (index, byte) in KEY_UPDATE.into_iter().chain([1]).enumerate() {
                    fragment.push(byte);
                    if (cuts | 16) >> index & 1 == 1 {
                        client.writing.seal(HANDSHAKE, &mut mem::take(&mut fragment), &mut sent);
                    }
                }
                client.writing.update();
            }
            client.write(&mut b"request".to_vec(), &mut sent);
            assert_eq!(receive(&mut server, &sent.contiguous(), 7), (b"request".into(), true));

            let answer = sealed(&mut server, &[b"re", b"ply"]);
            assert_eq!(answer.len(), 3 * (HEADER_BYTES + 1 + TAG_BYTES) + 5 + b"reply".len());
            assert_eq!(receive(&mut client, &answer, 7), (b"reply".into(), true));
            assert!(!client.owes_key_update);
        }
    }

    #[test]
    fn a_malformed_message_gets_the_alert_that_the_rfc_names() {
        let start = (HANDSHAKE, &KEY_UPDATE[..2]);
        assert_eq!(refusal(&[(APPLICATION_DATA, &[]), (ALERT, &[1, USER_CANCELED]), start]), None);
        for (records, alert) in [
            (&[start, (APPLICATION_DATA, b"between")][..], UNEXPECTED_MESSAGE),
            (&[start, (ALERT, &[1, USER_CANCELED])], UNEXPECTED_MESSAGE),
            (&[start, (HANDSHAKE, &[])], UNEXPECTED_MESSAGE),
            (&[(HANDSHAKE, &[])], UNEXPECTED_MESSAGE),
            (&[(HANDSHAKE, &[4, 0, 0, 1, 0])], UNEXPECTED_MESSAGE),
            (&[(HANDSHAKE, &[24, 0, 0, 1, 0, 24])], UNEXPECTED_MESSAGE),
            (&[(HANDSHAKE, &[24, 0, 0, 2, 0, 0])], DECODE_ERROR),
            (&[(HANDSHAKE, &[24, 0, 0, 1, 2])], ILLEGAL_PARAMETER),
            (&[(ALERT, &[])], UNEXPECTED_MESSAGE),
            (&[(ALERT, &[1])], DECODE_ERROR),
            (&[(ALERT, &[1, CLOSE_NOTIFY, 1, CLOSE_NOTIFY])], DECODE_ERROR),
            (&[(20, &[1])], UNEXPECTED_MESSAGE),
            (&[(0, &[0; 9])], UNEXPECTED_MESSAGE),
        ] {
            assert_eq!(refusal(records), Some(alert), "{records:?}");
        }
    }

    #[test]
    fn counting_goes_on_after_the_records_that_were_already_written() {
        let suite = pair()[0].writing.suite;
        let written = sealed(&mut pair()[0], &[b"first ticket", b"second ticket"]);
        let count = |secret, written| {
            RecordCodec::new(suite, &[1; 32], &[secret; 32], written)
                .map(|it| it.writing.record_count)
        };
        assert_eq!(count(2, &written), Some(2));
        assert_eq!(count(3, &written), None);
        assert_eq!(count(2, &written[..written.len() - 1]), None);
    }
}
