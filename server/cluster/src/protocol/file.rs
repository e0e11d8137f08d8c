//! Reads `nodes.conf`, as any version of Redis or Valkey writes it.

use std::str::FromStr;

use rondo_resp::slot::SLOT_COUNT;

use super::text::FLAG_NAMES;
use super::{Bus, BusRules, NodeKey, NodeTable, OpenSlot};
use crate::packet::{NodeFlags, Ports, is_plain};
use crate::{BUS_PORT_OFFSET, Id};

const QUOTED_CHARS: usize = 60;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum FileError {
    #[error("line {number}: {fault}")]
    Line { number: usize, fault: String },
    #[error("it must have one line with the flag 'myself', and has {0}")]
    Myself(usize),
}

/// The error says what is wrong with a line.
type Result<T> = std::result::Result<T, String>;

impl Bus {
    /// A file without lines makes a new node.
    pub fn load(
        file: &[u8],
        rules: BusRules,
        seed: u64,
        now_ms: u64,
    ) -> std::result::Result<Bus, FileError> {
        let mut bus = Bus::new(rules.clone(), seed, now_ms);
        let text = String::from_utf8_lossy(file);
        let text = text.trim_start_matches('\u{feff}');
        if text.trim().is_empty() {
            return Ok(bus);
        }
        bus.table = NodeTable::new();
        for (index, line) in text.lines().enumerate() {
            let outcome = match &Vec::from_iter(line.split_whitespace())[..] {
                [] => Ok(()),
                [word, pairs @ ..] if word.eq_ignore_ascii_case("vars") => bus.load_vars(pairs),
                words => bus.load_node(words),
            };
            outcome.map_err(|fault| FileError::Line { number: index + 1, fault })?;
        }
        bus.myself = match bus.table.keys_where(|node| node.is(NodeFlags::MYSELF))[..] {
            [myself] => myself,
            ref all => return Err(FileError::Myself(all.len())),
        };
        for key in bus.table.keys_where(|_| true) {
            bus.current_epoch = bus.current_epoch.max(bus.table[key].config_epoch);
            bus.table[key].shard = bus.table[bus.master_or_self(key)].shard;
        }
        bus.recovery = bus.me().is_voter().then(Default::default);
        bus.announce_by(rules);
        Ok(bus)
    }

    fn load_vars(&mut self, words: &[&str]) -> Result<()> {
        for pair in words.chunks(2) {
            let value = pair.get(1).copied().unwrap_or_default();
            match &*pair[0].to_ascii_lowercase() {
                "currentepoch" => self.current_epoch = number(value, "epoch")?,
                "lastvoteepoch" => self.last_vote_epoch = number(value, "epoch")?,
                "foreignoffset" => {
                    let (name, offset) = value.split_once(':').unwrap_or((value, ""));
                    if let Some(key) = self.table.find(&parse_id(name)?) {
                        self.table[key].foreign_offset = Some(number(offset, "offset")?);
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn load_node(&mut self, words: &[&str]) -> Result<()> {
        let [name, address, flags, master, _, _, epoch, _, slots @ ..] = words else {
            return Err(format!("a node has at least 8 fields, and this has {}", words.len()));
        };
        let key = self.node_named(name)?;
        self.load_address(key, address)?;
        let mut flags = parse_flags(flags)?;
        flags.set(NodeFlags::NO_ADDRESS, self.table[key].host.is_empty());
        if flags.contains(NodeFlags::MYSELF) {
            flags -= NodeFlags::NO_ADDRESS | NodeFlags::FAILED | NodeFlags::HANDSHAKE;
        }
        let master = (*master != "-").then(|| self.node_named(master)).transpose()?;
        let master = master.filter(|&it| it != key && flags.contains(NodeFlags::REPLICA));
        if let Some(master) = master {
            self.table[master].flags.insert(NodeFlags::WANTS_REPLICA);
        }
        let (node, epoch) = (&mut self.table[key], number(epoch, "epoch")?);
        // `PFAIL` is dropped, since a suspicion from before the restart says nothing about the node
        // now.
        node.flags = node.flags & NodeFlags::WANTS_REPLICA | (flags - NodeFlags::SUSPECTED);
        (node.master, node.failed_ms) = (master, self.now_ms);
        // A replica's line shows its master's epoch.
        node.config_epoch = if master.is_some() { 0 } else { epoch };
        slots.iter().try_for_each(|word| self.load_slots(key, word))
    }

    /// `host:port[@bus-port][,hostname[,name=value]...]`
    fn load_address(&mut self, key: NodeKey, word: &str) -> Result<()> {
        let mut pieces = word.split(',');
        let (address, hostname) = (pieces.next().unwrap_or(word), pieces.next().unwrap_or(""));
        let (host, ports) = address.rsplit_once(':').ok_or_else(|| invalid("address", address))?;
        let (port, bus) = ports.split_once('@').map_or((ports, None), |(a, b)| (a, Some(b)));
        let port: u16 = number(port, "port")?;
        let bus = bus.map_or(Ok(port.saturating_add(BUS_PORT_OFFSET)), |it| number(it, "port"))?;
        let plain = |text: &str| match is_plain(text) {
            true => Ok(text.to_owned()),
            false => Err(invalid("name", text)),
        };
        let (node, mut tcp, mut tls) = (&mut self.table[key], None, None);
        (node.host, node.hostname) = (plain(host)?, plain(hostname)?);
        for field in pieces {
            match field.split_once('=').ok_or_else(|| invalid("field", field))? {
                ("shard-id", id) => node.shard = parse_id(id)?,
                ("nodename", name) => node.human_name = plain(name)?,
                ("tcp-port", port) => tcp = Some(number(port, "port")?),
                ("tls-port", port) => tls = Some(number(port, "port")?),
                _ => {}
            }
        }
        // The port in the address is of the kind that no field names.
        let (main, other) = if self.rules.uses_tls { (tls, tcp) } else { (tcp, tls) };
        let other = other.or(main.map(|_| port)).unwrap_or(0);
        node.ports = Ports { main: main.unwrap_or(port), other, bus };
        Ok(())
    }

    /// A slot, a range, `[slot->-node]` or `[slot-<-node]`.
    fn load_slots(&mut self, key: NodeKey, word: &str) -> Result<()> {
        let slot = |text| {
            number(text, "slot").and_then(|it| match it < SLOT_COUNT {
                true => Ok(it),
                false => Err(invalid("slot", text)),
            })
        };
        let inner = word.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or("");
        if let Some((number, name)) = inner.split_once("->-") {
            let open = OpenSlot::To(self.node_named(name)?);
            self.table.moves.insert(slot(number)?, open);
        } else if let Some((number, name)) = inner.split_once("-<-") {
            let open = OpenSlot::From(self.node_named(name)?);
            self.table.moves.insert(slot(number)?, open);
        } else {
            let (first, last) = word.split_once('-').unwrap_or((word, word));
            let range = Some(slot(first)?..=slot(last)?).filter(|range| !range.is_empty());
            for slot in range.ok_or_else(|| invalid("range", word))? {
                self.table.assign(slot, Some(key));
            }
        }
        Ok(())
    }

    /// A line may name a node whose own line comes later.
    fn node_named(&mut self, name: &str) -> Result<NodeKey> {
        let id = parse_id(name)?;
        let key = (self.table.find(&id))
            .or_else(|| self.add_node(id, NodeFlags::NO_ADDRESS, "", Ports::default()));
        key.ok_or_else(|| "there are too many nodes".to_owned())
    }
}

fn parse_flags(word: &str) -> Result<NodeFlags> {
    let names = word.split(',').filter(|name| !name.eq_ignore_ascii_case("noflags"));
    let flags = names.map(|name| {
        let all = FLAG_NAMES
            .iter()
            .chain(&[(NodeFlags::MASTER, "primary"), (NodeFlags::REPLICA, "replica")]);
        let mut matching = all.filter(|(_, known)| known.eq_ignore_ascii_case(name));
        matching.next().map(|(flag, _)| *flag).ok_or_else(|| invalid("flag", name))
    });
    flags.collect()
}

fn parse_id(word: &str) -> Result<Id> {
    Id::parse(word.to_ascii_lowercase().as_bytes()).ok_or_else(|| invalid("id", word))
}

fn number<T: FromStr>(word: &str, what: &str) -> Result<T> {
    word.parse().map_err(|_| invalid(what, word))
}

fn invalid(what: &str, word: &str) -> String {
    let word = String::from_iter(word.chars().take(QUOTED_CHARS));
    format!("{word:?} is not a valid {what}")
}
