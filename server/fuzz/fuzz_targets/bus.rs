//! No packet upsets a node, and what it learns from one it can write to its file and read back.
//!
//! The input is a list of edits to a valid packet, which few random bytes would amount to.

#![no_main]

use rondo_cluster::packet::Packet;
use rondo_cluster::protocol::{Bus, BusRules, LinkAction};

const NOW_MS: u64 = 1_800_000_000_000;

fn node(myself: usize) -> Bus {
    let [a, b, c] = ["a", "b", "c"].map(|letter| letter.repeat(40));
    let mut marks = [""; 3];
    marks[myself] = "myself,";
    let file = format!(
        "{a} 127.0.0.1:1@2 {}master - 0 0 1 connected 0-99\n\
         {b} 127.0.0.1:3@4 {}master - 0 0 2 connected 100-16383\n\
         {c} 127.0.0.1:5@6 {}slave {a} 0 0 1 connected\n",
        marks[0], marks[1], marks[2]
    );
    let mut bus = Bus::load(file.as_bytes(), rules(), 1, NOW_MS).unwrap();
    bus.tick();
    bus
}

fn rules() -> BusRules {
    BusRules { node_timeout_ms: 1000, backlog_limit_bytes: 1 << 20, ..BusRules::default() }
}

fn ping_of(mut bus: Bus) -> Vec<u8> {
    let mut packets = bus.take_output().actions.into_iter().filter_map(|action| match action {
        LinkAction::Send(_, packet) => Some(packet.to_vec()),
        _ => None,
    });
    packets.next_back().unwrap()
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let [roles, len_high, len_low, edit_count, rest @ ..] = data else { return };
    let (edits, tail) = rest.split_at(rest.len().min(3 * usize::from(*edit_count)));
    let mut bytes = ping_of(node(usize::from(roles % 3)));
    bytes.truncate(u16::from_be_bytes([*len_high, *len_low]).max(8).into());
    bytes.extend_from_slice(tail);
    let len = bytes.len();
    bytes[4..8].copy_from_slice(&(len as u32).to_be_bytes());
    for &[high, low, byte] in edits.as_chunks().0 {
        bytes[usize::from(u16::from_be_bytes([high, low])) % len] = byte;
    }

    if let Ok(Some(packet)) = Packet::decode(&bytes) {
        assert_eq!(Packet::decode(&packet.encode()), Ok(Some(packet)));
    }
    let mut bus = node(usize::from(roles / 3 % 3));
    let inbound = bus.accepted([127, 0, 0, 1].into(), [127, 0, 0, 1].into());
    bus.received(inbound - u64::from(roles / 9 % 3), &bytes);
    bus.now_ms += 2000;
    bus.tick();
    bus.take_output();
    let again = Bus::load(bus.file_text().as_bytes(), rules(), 1, NOW_MS).unwrap();
    assert_eq!(again.me().id, bus.me().id);
});
