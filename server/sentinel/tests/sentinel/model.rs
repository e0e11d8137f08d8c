//! As much of a data server as a Sentinel can see.

use std::collections::BTreeMap;

use rondo_resp::{Output, Parser, Protocol, Reply, Requests};
use rondo_sentinel::SocketId;

use crate::network::{FIRST_PORT, Network, Payload};

#[derive(Clone, Default)]
pub struct Model {
    pub master: Option<usize>,
    pub offset: u64,
    pub priority: u64,
    pub boot_count: u64,
    pub unlinked_ms: Option<u64>,
    subscribers: Vec<SocketId>,
    /// The master that each open transaction will set.
    queued: BTreeMap<SocketId, Option<usize>>,
}

/// Masters take a write, and replicas that reach a master catch up with it.
pub fn replicate(models: &mut [Model], network: &Network) {
    for index in 0..models.len() {
        let Some(master) = models[index].master else {
            models[index].offset += u64::from(network.machines[index].is_up);
            models[index].unlinked_ms = None;
            continue;
        };
        let (own, other) = (&network.machines[index], &network.machines[master]);
        if own.is_up
            && other.is_up
            && own.side == other.side
            && models[master].master != Some(index)
        {
            (models[index].offset, models[index].unlinked_ms) = (models[master].offset, None);
        } else {
            models[index].unlinked_ms.get_or_insert(network.now_ms);
        }
    }
}

/// Answers one request.
pub fn answer(models: &mut [Model], network: &mut Network, socket: SocketId, bytes: &[u8]) {
    let (index, mut request) = (network.ends[socket].machine, Requests::default());
    assert_eq!(Parser::default().parse(bytes, 1 << 20, &mut request), Ok(Some(bytes.len())));
    let words: Vec<_> = request.all().map(|word| str::from_utf8(word).unwrap()).collect();
    if words[0] == "INFO" {
        let info = info(models, index, network.now_ms);
        return send(network, socket, |reply| reply.bulk(info));
    }
    let model = &mut models[index];
    match words[..] {
        ["PING"] => return send(network, socket, |reply| reply.status("PONG")),
        ["SUBSCRIBE", _] => model.subscribers.push(socket),
        ["PUBLISH", channel, text] => {
            model.subscribers.retain(|it| network.ends[*it].is_open);
            for subscriber in &model.subscribers {
                send(network, *subscriber, |reply| reply.bulks(["message", channel, text]));
            }
        }
        ["SLAVEOF", _, port] => {
            model.queued.insert(socket, port.parse().ok().map(|port: usize| port - FIRST_PORT));
        }
        ["EXEC"] => {
            model.master = model.queued.remove(&socket).unwrap();
            for other in (0..network.ends.len()).filter(|other| *other != socket) {
                if network.ends[other].machine == index && network.ends[other].is_open {
                    network.close(other);
                }
            }
        }
        ["MULTI"] | ["CONFIG" | "CLIENT", ..] => {}
        _ => panic!("a data server got {words:?}"),
    }
    send(network, socket, |reply| reply.ok());
}

fn send(network: &mut Network, socket: SocketId, write: impl FnOnce(&mut Reply)) {
    let mut output = Output::default();
    write(&mut Reply::new(&mut output, Protocol::Resp2));
    network.post(socket, Payload::Data(output.contiguous().into()));
}

fn info(models: &[Model], index: usize, now_ms: u64) -> String {
    let Model { master, offset, priority, boot_count, unlinked_ms, .. } = &models[index];
    let mut info = format!("run_id:{index:020}{boot_count:020}\r\n");
    for (other, model) in models.iter().enumerate() {
        if model.master == Some(index) && model.unlinked_ms.is_none() {
            info += &format!("slave{other}:ip=127.0.0.1,port={}\r\n", FIRST_PORT + other);
        }
    }
    let Some(master) = master else { return info + "role:master\r\n" };
    let link = unlinked_ms.map_or("up".to_owned(), |then_ms| {
        format!("down\r\nmaster_link_down_since_seconds:{}", (now_ms - then_ms) / 1000)
    });
    format!(
        "{info}role:slave\r\nmaster_host:127.0.0.1\r\nmaster_port:{}\r\n\
         master_link_status:{link}\r\nslave_repl_offset:{offset}\r\nslave_priority:{priority}\r\n",
        FIRST_PORT + master
    )
}
