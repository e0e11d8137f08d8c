//! Writes packets.

use super::*;

const LENGTH_OFFSET: usize = 4;
const EXTENSION_COUNT_OFFSET: usize = 2214;

impl Packet<'_> {
    pub fn encode(&self) -> Vec<u8> {
        let entry_count = match &self.body {
            Body::Gossip(entries, _) => entries.len(),
            _ => 0,
        };
        let mut writer =
            Writer(Vec::with_capacity(HEADER_BYTES + (entry_count + 2) * GOSSIP_ENTRY_BYTES));
        writer.header(&self.header, entry_count as u16);
        match &self.body {
            Body::Empty => {}
            Body::Gossip(entries, extensions) => {
                entries.iter().for_each(|entry| writer.entry(entry));
                let count = writer.extensions(extensions);
                writer.patch(EXTENSION_COUNT_OFFSET, &count.to_be_bytes());
            }
            Body::Fail(id) => writer.bytes(id.as_bytes()),
            Body::Message { channel, payload } => {
                writer.bytes(&(channel.len() as u32).to_be_bytes());
                writer.bytes(&(payload.len() as u32).to_be_bytes());
                writer.bytes(channel);
                writer.bytes(payload);
            }
            Body::Update { owner, config_epoch, slots } => {
                writer.bytes(&config_epoch.to_be_bytes());
                writer.bytes(owner.as_bytes());
                writer.bytes(slots.as_bytes());
            }
        }
        writer.patch(LENGTH_OFFSET, &(writer.0.len() as u32).to_be_bytes());
        writer.0
    }
}

struct Writer(Vec<u8>);

impl Writer {
    fn bytes(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn padded(&mut self, bytes: &[u8], len: usize) {
        let end = self.0.len() + len;
        self.bytes(bytes);
        self.0.resize(end, 0);
    }

    fn shorts<const COUNT: usize>(&mut self, numbers: [u16; COUNT]) {
        self.bytes(numbers.map(u16::to_be_bytes).as_flattened());
    }

    /// The field always ends with a zero.
    fn host(&mut self, host: &str) {
        self.padded(host.as_bytes(), HOST_BYTES - 1);
        self.0.push(0);
    }

    fn patch(&mut self, offset: usize, bytes: &[u8]) {
        self.0[offset..][..bytes.len()].copy_from_slice(bytes);
    }

    fn header(&mut self, header: &Header, entry_count: u16) {
        self.padded(SIGNATURE, 8);
        self.shorts([VERSION, header.ports.main, header.kind as u16, entry_count]);
        let numbers = [header.current_epoch, header.config_epoch, header.offset];
        self.bytes(numbers.map(u64::to_be_bytes).as_flattened());
        self.bytes(header.sender.as_bytes());
        self.bytes(header.slots.as_bytes());
        self.padded(header.master.as_ref().map_or(&[], Id::as_bytes), Id::LEN);
        self.host(header.host);
        self.padded(&[], 32);
        self.shorts([header.ports.other, header.ports.bus, header.flags.bits()]);
        self.bytes(&[header.is_down.into(), header.marks.bits(), 0, 0]);
    }

    fn entry(&mut self, entry: &GossipEntry) {
        self.bytes(entry.id.as_bytes());
        self.bytes([entry.ping_sent_s, entry.pong_received_s].map(u32::to_be_bytes).as_flattened());
        self.host(entry.host);
        self.shorts([entry.ports.main, entry.ports.bus, entry.flags.bits(), entry.ports.other, 0]);
    }

    /// Returns how many there are.
    fn extensions(&mut self, extensions: &Extensions) -> u16 {
        let mut count = 0;
        let mut add = |kind: u16, pieces: &[&[u8]]| {
            let content = pieces.concat();
            let len = content.len().next_multiple_of(8);
            self.bytes(&((EXTENSION_HEADER_BYTES + len) as u32).to_be_bytes());
            self.shorts([kind, 0]);
            self.padded(&content, len);
            count += 1;
        };
        for (kind, name) in [(HOSTNAME, extensions.hostname), (HUMAN_NAME, extensions.human_name)] {
            if !name.is_empty() {
                add(kind, &[name.as_bytes(), &[0]]);
            }
        }
        for (id, seconds) in &extensions.forgotten {
            add(FORGOTTEN, &[id.as_bytes(), &seconds.to_be_bytes()]);
        }
        if let Some(shard) = &extensions.shard {
            add(SHARD, &[shard.as_bytes()]);
        }
        count
    }
}
