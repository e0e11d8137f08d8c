//! What a client and the server tell each other about themselves.

use rondo_model::client::Labels;

use crate::acl::log_in;
use crate::prelude::*;

pub fn hello(cx: &mut Context, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let mut is_resp3 = reply.is_resp3();
    if !args.is_empty() {
        let version @ (2 | 3) = args.integer_or::<i64>(AdminError::ProtocolNotInteger)? else {
            return Err(AdminError::NoSuchProtocol.into());
        };
        is_resp3 = version == 3;
    }
    let (mut credentials, mut name) = (None, None);
    while let Some(option) = args.peek() {
        if args.len() > 2 && args.flag("auth") {
            credentials = Some((args.bytes(), args.bytes()));
        } else if args.len() > 1 && args.flag("setname") {
            name = Some(label(args.bytes()).ok_or(AdminError::ClientName)?);
        } else {
            return Err(AdminError::HelloOption(Quoted::whole(option)).into());
        }
    }
    if let Some((user, password)) = credentials {
        log_in(cx, args.command(), user, password)?;
    }
    if cx.users().demands_login(cx.client().flags()) {
        return Err(AclError::HelloWithoutLogin.into());
    }

    let client = cx.client();
    if let Some(name) = name {
        relabel(client, |labels| labels.name = name);
    }
    client.set_flags(ClientFlags::RESP3, is_resp3);
    reply.set_protocol(client.flags().protocol());
    describe_server(cx, reply);
    Ok(())
}

fn describe_server(cx: &Context, reply: &mut Reply) {
    let zone = &cx.config().availability_zone;
    reply.map(7 + usize::from(!zone.is_empty()));
    ["server", "redis", "version", REDIS_VERSION, "proto"].iter().for_each(|text| reply.bulk(text));
    reply.integer(if reply.is_resp3() { 3 } else { 2 });
    reply.field("id").integer(cx.client().id());
    let role = if cx.settings().is_replica() { "replica" } else { "master" };
    ["mode", cx.config().mode(), "role", role, "modules"].iter().for_each(|text| reply.bulk(text));
    reply.array(0);
    if !zone.is_empty() {
        reply.field("availability_zone").bulk(zone);
    }
}

pub fn set_name(cx: &mut Context, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let name = label(args.bytes()).ok_or(AdminError::ClientName)?;
    relabel(cx.client(), |labels| labels.name = name);
    reply.ok();
    Ok(())
}

pub fn get_name(cx: &mut Context, _: &mut Args, reply: &mut Reply) -> Result<()> {
    let labels = cx.client().labels.load();
    reply.bulk_or_null(Some(&labels.name).filter(|name| !name.is_empty()));
    Ok(())
}

pub fn set_info(cx: &mut Context, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let attribute = Quoted::whole(args.peek().unwrap_or_default());
    let Some(is_name) = args.choice(&[("lib-name", true), ("lib-ver", false)]) else {
        return Err(AdminError::UnknownLabel(attribute).into());
    };
    let value = label(args.bytes()).ok_or(AdminError::ClientLabel(attribute))?;
    relabel(cx.client(), |labels| {
        *if is_name { &mut labels.library_name } else { &mut labels.library_version } = value;
    });
    reply.ok();
    Ok(())
}

/// `CLIENT LIST` separates its fields by spaces and its clients by lines, so a label has neither.
fn label(text: &[u8]) -> Option<String> {
    text.iter().all(u8::is_ascii_graphic).then(|| String::from_utf8_lossy(text).into())
}

fn relabel(client: &Client, change: impl FnOnce(&mut Labels)) {
    let mut labels = Labels::clone(&client.labels.load());
    change(&mut labels);
    client.labels.store(Arc::new(labels));
}
