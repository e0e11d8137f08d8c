//! The format of packets, and what damaged ones cost.

use rondo_cluster::packet::{
    Body, Extensions, GossipEntry, Header, Kind, Malformed, MessageFlags, NodeFlags, Packet, Ports,
};
use rondo_cluster::protocol::{Bus, LinkAction};
use rondo_cluster::{Id, SlotSet};

use crate::world::{START_MS, World, rules};

/// One packet of each kind, from `sender` and about `subject`.
fn samples(sender: Id, subject: Id) -> Vec<Packet<'static>> {
    let (ports, slots) = (Ports { main: 2, other: 7, bus: 2 }, SlotSet::from_iter([0, 9, 16383]));
    let flags = NodeFlags::MASTER | NodeFlags::SUSPECTED;
    let entry =
        GossipEntry { id: subject, ping_sent_s: 4, pong_received_s: 5, host: "::1", ports, flags };
    let extensions = Extensions {
        hostname: "eight.ch",
        human_name: "n",
        forgotten: vec![(subject, 60)],
        shard: Some(sender),
    };
    let packets = Kind::ALL.map(|(kind, _)| Packet {
        header: Header {
            kind,
            sender,
            master: (kind == Kind::Meet).then_some(subject),
            current_epoch: 1 << 40,
            config_epoch: 77,
            slots: slots.clone(),
            offset: 3,
            host: "",
            ports,
            flags: NodeFlags::MASTER,
            is_down: true,
            marks: MessageFlags::EXTENDED,
        },
        body: match kind {
            Kind::Ping | Kind::Pong | Kind::Meet => {
                Body::Gossip(vec![entry.clone(); 2], extensions.clone())
            }
            Kind::Fail => Body::Fail(subject),
            Kind::Publish | Kind::ShardPublish => Body::Message { channel: b"c", payload: b"\0\n" },
            Kind::Update => {
                Body::Update { owner: subject, config_epoch: 9, slots: slots.clone().into() }
            }
            _ => Body::Empty,
        },
    });
    packets.into()
}

fn any_samples() -> Vec<Packet<'static>> {
    let mut rng = fastrand::Rng::with_seed(1);
    samples(Id::random(&mut rng), Id::random(&mut rng))
}

fn feed(bus: &mut Bus, bytes: &[u8]) -> Vec<LinkAction> {
    let link = bus.accepted([127, 0, 0, 1].into(), [127, 0, 0, 1].into());
    bus.received(link, bytes);
    bus.take_output().actions
}

#[test]
fn every_kind_has_its_size_and_is_read_as_it_was_written() {
    let sizes = [2608, 2608, 2608, 2296, 2267, 2256, 2256, 4352, 2256, 2256, 2267];
    for (packet, size) in any_samples().into_iter().zip(sizes) {
        let bytes = packet.encode();
        assert_eq!(bytes.len(), size);
        assert_eq!(Packet::decode(&bytes[..size - 1]), Err(Malformed::Length));
        assert_eq!(Packet::decode(&bytes), Ok(Some(packet)));
    }
}

#[test]
fn a_bad_packet_closes_its_link_and_an_unknown_kind_is_skipped() {
    let ping = any_samples()[0].encode();
    let edited = |offset: usize, bytes: &[u8]| {
        [&ping[..offset], bytes, &ping[offset + bytes.len()..]].concat()
    };
    let mut huge_message = edited(4, &(900u32 << 20).to_be_bytes());
    huge_message[13] = Kind::Publish as u8;
    let mut bus = Bus::new(rules(1000), 2, START_MS);
    for bytes in [
        b"G".to_vec(),
        edited(4, &[0, 0, 0, 0]),
        edited(4, &[0xff; 4]),
        edited(8, &[0, 2]),
        edited(14, &[0xff; 2]),
        edited(40, b"\n"),
        edited(2168, b"a b"),
        edited(2256 + 48, &[b'1'; 46]),
        edited(2256 + 208, &[0; 4]),
        huge_message,
    ] {
        assert!(
            matches!(feed(&mut bus, &bytes)[..], [LinkAction::Close(_)]),
            "{:?}",
            Packet::decode(&bytes).err()
        );
    }
    let bytes = [edited(12, &[0, 99]), ping.clone()].concat();
    assert!(matches!(feed(&mut bus, &bytes)[..], [LinkAction::Send(..)]));
    assert_eq!(bus.table().count(), 1);
}

#[test]
fn no_mutated_packet_upsets_a_node_or_its_file() {
    let (mut rng, mut taken_count) = (fastrand::Rng::with_seed(1), 0);
    let world = World::cluster(3, 1, rules(1000), 1);
    for _ in 0..150 {
        let [receiver, sender, subject] = [(); 3].map(|()| rng.usize(..4));
        let file = world.bus(receiver).file_text();
        let mut bus = Bus::load(file.as_bytes(), rules(1000), 1, START_MS).unwrap();
        bus.tick();
        let samples = samples(world.id(sender), world.id(subject));
        for _ in 0..20 {
            let mut bytes = rng.choice(&samples).unwrap().encode();
            for _ in 0..rng.usize(..4) {
                let place = if rng.bool() { rng.usize(..90) } else { rng.usize(2120..bytes.len()) };
                bytes[place] = [0, 0xff, b' ', b'\n', b',', b'a', rng.u8(..)][rng.usize(..7)];
            }
            taken_count += usize::from(Packet::decode(&bytes).is_ok());
            match rng.bool() {
                true => drop(feed(&mut bus, &bytes)),
                false => bus.received(rng.u64(1..4), &bytes),
            }
            bus.now_ms += 200;
            bus.tick();
        }
        let again = Bus::load(bus.file_text().as_bytes(), rules(1000), 1, START_MS).unwrap();
        assert_eq!(again.me().id, world.id(receiver));
        assert_eq!(again.health_counts().assigned_slots, bus.health_counts().assigned_slots);
    }
    assert!((1000..2900).contains(&taken_count), "{taken_count}");
}
