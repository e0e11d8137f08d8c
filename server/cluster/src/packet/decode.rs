//! Reads packets. Every length is checked against the bytes that are there.

use super::*;

/// Enough of a packet to judge its length. Every packet is longer.
pub const PREFIX_BYTES: usize = 80;
/// More than 65,535 gossip entries and as many forgotten nodes take.
const CONTROL_MAX_BYTES: usize = 16 << 20;
/// A channel and a payload of 512 MiB each.
const MESSAGE_MAX_BYTES: usize = HEADER_BYTES + 8 + (1 << 30);

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Malformed {
    #[error("it does not begin with the signature of the cluster bus")]
    Signature,
    #[error("it is of protocol version {0}")]
    Version(u16),
    #[error("its length does not match its content")]
    Length,
    #[error("it holds an invalid id")]
    Id,
    #[error("it holds an invalid address")]
    Address,
}

type Result<T> = std::result::Result<T, Malformed>;

/// What the first bytes of a packet say.
pub struct Prefix {
    pub len: usize,
    pub sender: Id,
}

impl Prefix {
    /// Gives `None` until enough has arrived.
    pub fn read(bytes: &[u8]) -> Result<Option<Prefix>> {
        if !bytes.iter().zip(SIGNATURE).all(|(byte, wanted)| byte == wanted) {
            return Err(Malformed::Signature);
        }
        let Some(mut reader) = bytes.get(SIGNATURE.len()..PREFIX_BYTES).map(Reader) else {
            return Ok(None);
        };
        let (len, version, _, kind) =
            (reader.u32()? as usize, reader.u16()?, reader.u16()?, reader.kind()?);
        if version != VERSION {
            return Err(Malformed::Version(version));
        }
        let most_bytes = match kind {
            Some(Kind::Publish | Kind::ShardPublish | Kind::Module) => MESSAGE_MAX_BYTES,
            _ => CONTROL_MAX_BYTES,
        };
        if !(HEADER_BYTES..=most_bytes).contains(&len) {
            return Err(Malformed::Length);
        }
        reader.take(26)?;
        Ok(Some(Prefix { len, sender: reader.id()? }))
    }

    /// Whether it is longer than a node has reason to send before it is known.
    pub fn is_bulky(&self) -> bool {
        self.len > CONTROL_MAX_BYTES
    }
}

impl<'a> Packet<'a> {
    /// Reads one whole packet. Gives `None` for a kind that a later version has added.
    pub fn decode(bytes: &'a [u8]) -> Result<Option<Packet<'a>>> {
        Prefix::read(bytes)?.filter(|prefix| prefix.len == bytes.len()).ok_or(Malformed::Length)?;
        let mut reader = Reader(bytes);
        reader.take(10)?;
        let (main, kind, entry_count) = (reader.u16()?, reader.kind()?, reader.u16()?);
        let Some(kind) = kind else { return Ok(None) };
        let (current_epoch, config_epoch, offset) = (reader.u64()?, reader.u64()?, reader.u64()?);
        let (sender, slots) = (reader.id()?, reader.slots()?);
        let master = match reader.take(Id::LEN)? {
            [0, ..] => None,
            name => Some(Id::parse(name).ok_or(Malformed::Id)?),
        };
        let (host, extension_count, _) = (reader.host()?, reader.u16()?, reader.take(30)?);
        let ports = Ports { main, other: reader.u16()?, bus: reader.u16()? };
        let (flags, &[state, marks, _, _]) = (reader.flags()?, reader.array()?);
        let marks = MessageFlags::from_bits_truncate(marks);

        let body = match kind {
            Kind::Ping | Kind::Pong | Kind::Meet => {
                let entries = reader.entries(entry_count.into())?;
                let count =
                    if marks.contains(MessageFlags::EXTENDED) { extension_count } else { 0 };
                Body::Gossip(entries, reader.extensions(count)?)
            }
            Kind::Fail => Body::Fail(reader.id()?),
            Kind::Publish | Kind::ShardPublish => {
                let (channel_len, payload_len) = (reader.u32()? as usize, reader.u32()? as usize);
                let (channel, payload) = (reader.take(channel_len)?, reader.take(payload_len)?);
                Body::Message { channel, payload }
            }
            Kind::Update => {
                let (config_epoch, owner) = (reader.u64()?, reader.id()?);
                Body::Update { owner, config_epoch, slots: Box::new(reader.slots()?) }
            }
            Kind::VoteRequest | Kind::Vote | Kind::PauseRequest | Kind::Module => Body::Empty,
        };
        if !reader.0.is_empty() && kind != Kind::Module {
            return Err(Malformed::Length);
        }
        let header = Header {
            kind,
            sender,
            master,
            current_epoch,
            config_epoch,
            slots,
            offset,
            host,
            ports,
            flags,
            is_down: state != 0,
            marks,
        };
        Ok(Some(Packet { header, body }))
    }
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn take(&mut self, len: usize) -> Result<&'a [u8]> {
        self.0.split_off(..len).ok_or(Malformed::Length)
    }

    fn array<const LEN: usize>(&mut self) -> Result<&'a [u8; LEN]> {
        self.take(LEN)?.try_into().map_err(|_| Malformed::Length)
    }

    fn u16(&mut self) -> Result<u16> {
        Ok(u16::from_be_bytes(*self.array()?))
    }

    fn u32(&mut self) -> Result<u32> {
        Ok(u32::from_be_bytes(*self.array()?))
    }

    fn u64(&mut self) -> Result<u64> {
        Ok(u64::from_be_bytes(*self.array()?))
    }

    fn kind(&mut self) -> Result<Option<Kind>> {
        Ok(Kind::ALL.get(usize::from(self.u16()?)).map(|(kind, _)| *kind))
    }

    fn flags(&mut self) -> Result<NodeFlags> {
        Ok(NodeFlags::from_bits_truncate(self.u16()?))
    }

    fn id(&mut self) -> Result<Id> {
        Id::parse(self.take(Id::LEN)?).ok_or(Malformed::Id)
    }

    fn slots(&mut self) -> Result<SlotSet> {
        Ok(SlotSet::from_bytes(self.array()?))
    }

    fn host(&mut self) -> Result<&'a str> {
        let host = plain_text(self.take(HOST_BYTES)?);
        host.filter(|host| host.len() < HOST_BYTES).ok_or(Malformed::Address)
    }

    fn entries(&mut self, count: usize) -> Result<Vec<GossipEntry<'a>>> {
        let mut all = Reader(self.take(count * GOSSIP_ENTRY_BYTES)?);
        let mut entries = Vec::with_capacity(count);
        for _ in 0..count {
            let (id, ping_sent_s, pong_received_s) = (all.id()?, all.u32()?, all.u32()?);
            let (host, main, bus, flags) = (all.host()?, all.u16()?, all.u16()?, all.flags()?);
            let (ports, _) = (Ports { main, other: all.u16()?, bus }, all.u16()?);
            entries.push(GossipEntry { id, ping_sent_s, pong_received_s, host, ports, flags });
        }
        Ok(entries)
    }

    /// A name with a forbidden character is read as empty, since it is no reason to drop the node.
    fn extensions(&mut self, count: u16) -> Result<Extensions<'a>> {
        let mut extensions = Extensions::default();
        for _ in 0..count {
            let (len, kind, _) = (self.u32()? as usize, self.u16()?, self.u16()?);
            let len = len.checked_sub(EXTENSION_HEADER_BYTES).filter(|len| len % 8 == 0);
            let mut content = Reader(self.take(len.ok_or(Malformed::Length)?)?);
            match kind {
                HOSTNAME => extensions.hostname = plain_text(content.0).unwrap_or_default(),
                HUMAN_NAME => extensions.human_name = plain_text(content.0).unwrap_or_default(),
                FORGOTTEN => extensions.forgotten.push((content.id()?, content.u64()?)),
                SHARD => extensions.shard = Some(content.id()?),
                _ => {}
            }
        }
        Ok(extensions)
    }
}

fn plain_text(field: &[u8]) -> Option<&str> {
    let text = field.split(|&byte| byte == 0).next()?;
    str::from_utf8(text).ok().filter(|text| is_plain(text))
}
