//! Logging in, naming and listing connections, and subscribing to events.

use std::collections::BTreeSet;

use rondo_resp::Protocol;

use super::{Call, CommandResult};
use crate::Sentinel;
use crate::client::{Client, DEFAULT_USER};
use crate::error::Error;
use crate::local::LocalSentinel;
use crate::text::{self, keyword, shown};

pub(super) fn auth(sentinel: &mut Sentinel, call: &mut Call) -> CommandResult {
    match call.arguments {
        [_] if !sentinel.local.host.demands_login() => return Err(Error::NoPassword),
        [password] => log_in(sentinel, call, DEFAULT_USER, password)?,
        [user, password] => log_in(sentinel, call, user, password)?,
        _ => return Err(Error::Syntax),
    }
    call.reply.ok();
    Ok(())
}

fn log_in(sentinel: &mut Sentinel, call: &Call, user: &[u8], password: &[u8]) -> CommandResult {
    if !sentinel.local.host.accepts_login(user, password) {
        return Err(Error::WrongPassword);
    }
    sentinel.client(call)?.user = Some(user.to_vec());
    Ok(())
}

pub(super) fn hello(sentinel: &mut Sentinel, call: &mut Call) -> CommandResult {
    let protocol = match call.arguments.first().map(|version| text::number::<i64>(version)) {
        None => call.reply.protocol(),
        Some(Some(2)) => Protocol::Resp2,
        Some(Some(3)) => Protocol::Resp3,
        Some(Some(_)) => return Err(Error::NoProtocol),
        Some(None) => return Err(Error::ProtocolVersion),
    };
    let (mut options, mut login, mut name) = (call.arguments.get(1..).unwrap_or(&[]), None, None);
    while let [option, values @ ..] = options {
        match (&*keyword(option), values) {
            ("auth", [user, password, rest @ ..]) => {
                (login, options) = (Some((user, password)), rest)
            }
            ("setname", [new, rest @ ..]) => {
                (name, options) = (Some(label(new, "Client names")?), rest)
            }
            _ => return Err(Error::HelloOption(shown(option))),
        }
    }
    if let Some((user, password)) = login {
        log_in(sentinel, call, user, password)?;
    }
    let version = sentinel.local.setup.redis_version;
    let client = sentinel.client(call)?;
    client.user.as_ref().ok_or(Error::HelloNoAuth)?;
    client.protocol = protocol;
    if let Some(name) = name {
        client.name = name;
    }
    let reply = &mut call.reply;
    reply.set_protocol(protocol);
    reply.map(6);
    ["server", "redis", "version", version, "proto"].iter().for_each(|text| reply.bulk(text));
    reply.integer(protocol_version(client));
    reply.bulk("id");
    reply.integer(client.id);
    ["mode", "sentinel", "modules"].iter().for_each(|text| reply.bulk(text));
    reply.array(0);
    Ok(())
}

fn protocol_version(client: &Client) -> u8 {
    if client.protocol == Protocol::Resp3 { 3 } else { 2 }
}

/// Refuses spaces and control characters, which would break the lines of `CLIENT LIST`.
fn label(text: &[u8], what: &'static str) -> Result<String, Error> {
    let is_word = text.iter().all(u8::is_ascii_graphic);
    is_word.then(|| String::from_utf8_lossy(text).into()).ok_or(Error::NotOneWord(what))
}

pub(super) fn ping(sentinel: &mut Sentinel, call: &mut Call) -> CommandResult {
    match (call.arguments, sentinel.client(call)?.is_only_listening()) {
        ([], false) => call.reply.status("PONG"),
        ([text], false) => call.reply.bulk(text),
        ([], true) => call.reply.bulks(["pong", ""]),
        ([text], true) => call.reply.bulks([b"pong", text.as_slice()]),
        _ => return Err(Error::Arity(call.name)),
    }
    Ok(())
}

pub(super) fn quit(sentinel: &mut Sentinel, call: &mut Call) -> CommandResult {
    sentinel.client(call)?.is_closing = true;
    call.reply.ok();
    Ok(())
}

pub(super) fn subscribe(sentinel: &mut Sentinel, call: &mut Call) -> CommandResult {
    let client = sentinel.client(call)?;
    for name in call.arguments {
        subscriptions(client, call).insert(name.clone());
        confirm(client, call, Some(name));
    }
    Ok(())
}

pub(super) fn unsubscribe(sentinel: &mut Sentinel, call: &mut Call) -> CommandResult {
    let client = sentinel.client(call)?;
    let names = match call.arguments {
        [] => subscriptions(client, call).iter().cloned().collect(),
        names => names.to_vec(),
    };
    if names.is_empty() {
        confirm(client, call, None);
    }
    for name in &names {
        subscriptions(client, call).remove(name);
        confirm(client, call, Some(name));
    }
    Ok(())
}

fn subscriptions<'a>(client: &'a mut Client, call: &Call) -> &'a mut BTreeSet<Vec<u8>> {
    if call.name.starts_with('p') { &mut client.patterns } else { &mut client.channels }
}

fn confirm(client: &Client, call: &mut Call, name: Option<&Vec<u8>>) {
    call.reply.push(3);
    call.reply.bulk(call.name);
    call.reply.bulk_or_null(name);
    call.reply.integer(client.subscription_count());
}

pub(super) fn id(sentinel: &mut Sentinel, call: &mut Call) -> CommandResult {
    let id = sentinel.client(call)?.id;
    call.reply.integer(id);
    Ok(())
}

pub(super) fn get_name(sentinel: &mut Sentinel, call: &mut Call) -> CommandResult {
    let name = &sentinel.client(call)?.name;
    call.reply.bulk_or_null(Some(name).filter(|name| !name.is_empty()));
    Ok(())
}

pub(super) fn set_name(sentinel: &mut Sentinel, call: &mut Call) -> CommandResult {
    sentinel.client(call)?.name = label(&call.arguments[0], "Client names")?;
    call.reply.ok();
    Ok(())
}

pub(super) fn set_info(sentinel: &mut Sentinel, call: &mut Call) -> CommandResult {
    let (client, value) = (sentinel.client(call)?, &call.arguments[1]);
    match &*keyword(&call.arguments[0]) {
        "lib-name" => client.library_name = label(value, "lib-name")?,
        "lib-ver" => client.library_version = label(value, "lib-ver")?,
        _ => return Err(Error::UnknownOption(shown(&call.arguments[0]))),
    }
    call.reply.ok();
    Ok(())
}

pub(super) fn list(sentinel: &mut Sentinel, call: &mut Call) -> CommandResult {
    let local = &sentinel.local;
    let listed =
        local.clients.iter().filter(|it| call.name == "client|list" || *it.0 == call.socket);
    let text: String = listed.map(|(_, client)| describe(local, client)).collect();
    call.reply.verbatim(text);
    Ok(())
}

fn describe(local: &LocalSentinel, client: &Client) -> String {
    let fields = [
        ("id", client.id.to_string()),
        ("addr", client.endpoints.peer.clone()),
        ("laddr", client.endpoints.local.clone()),
        ("name", client.name.clone()),
        ("age", (local.since(client.opened_ms) / 1000).to_string()),
        ("idle", (local.since(client.active_ms) / 1000).to_string()),
        ("flags", if client.subscription_count() > 0 { "P" } else { "N" }.to_owned()),
        ("sub", client.channels.len().to_string()),
        ("psub", client.patterns.len().to_string()),
        ("cmd", client.last_command.to_owned()),
        ("user", shown(client.user.as_deref().unwrap_or(DEFAULT_USER))),
        ("resp", protocol_version(client).to_string()),
        ("lib-name", client.library_name.clone()),
        ("lib-ver", client.library_version.clone()),
    ];
    fields.map(|(name, value)| format!("{name}={value}")).join(" ") + "\n"
}

/// `CLIENT KILL`, which never closes the connection that sends it.
pub(super) fn kill(sentinel: &mut Sentinel, call: &mut Call) -> CommandResult {
    let local = &mut sentinel.local;
    let mut victims = Vec::new();
    for (socket, client) in &local.clients {
        let mut filters = call.arguments.chunks(2);
        let is_meant = match call.arguments {
            [address] => client.endpoints.peer.as_bytes() == address,
            _ => {
                filters.try_fold(true, |all, filter| passes(client, filter).map(|it| all && it))?
            }
        };
        victims.extend((is_meant && *socket != call.socket).then_some(*socket));
    }
    victims.iter().for_each(|socket| local.drop_client(*socket));
    match (call.arguments.len(), victims.len()) {
        (1, 0) => return Err(Error::NoSuchClient),
        (1, _) => call.reply.ok(),
        (_, count) => call.reply.integer(count),
    }
    Ok(())
}

fn passes(client: &Client, filter: &[Vec<u8>]) -> Result<bool, Error> {
    let [name, value] = filter else { return Err(Error::Syntax) };
    Ok(match (&*keyword(name), &*keyword(value)) {
        ("id", _) => client.id == text::number::<u64>(value).ok_or(Error::NotInteger)?,
        ("addr", _) => client.endpoints.peer.as_bytes() == value,
        ("user", _) => client.user.as_ref() == Some(value),
        ("type", "normal") => client.subscription_count() == 0,
        ("type", "pubsub") => client.subscription_count() > 0,
        _ => return Err(Error::Syntax),
    })
}
