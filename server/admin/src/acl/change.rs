//! Changing the users, and reading and writing their file.

use std::path::Path;

use rondo_config::acl::{DEFAULT_NAME, User, Users};
use rondo_config::{acl, given};

use crate::prelude::*;

pub fn set_user(cx: &mut AllShards, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let (name, channels) = (args.bytes(), cx.config().acl_pubsub_default);
    let mut users = cx.users().clone();
    let old = users.find(name).cloned().unwrap_or_else(|| User::new(name, channels));
    users.put(old.changed(args.rest(), channels).map_err(AclError::User)?);
    apply(cx, users);
    reply.ok();
    Ok(())
}

pub fn delete_users(cx: &mut AllShards, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let names = args.rest();
    if names.clone().any(|name| name == DEFAULT_NAME) {
        return Err(AclError::RemovingDefault.into());
    }
    let mut users = cx.users().clone();
    reply.integer(names.filter(|name| users.remove(name)).count());
    apply(cx, users);
    Ok(())
}

pub fn load(cx: &mut AllShards, _: &mut Args, reply: &mut Reply) -> Result<()> {
    let users = acl::load(cx.config(), cx.server.platform.read_file(file(cx)?));
    apply(cx, users.map_err(|error| AclError::File(error.into()))?);
    reply.ok();
    Ok(())
}

pub fn save(cx: &mut AllShards, _: &mut Args, reply: &mut Reply) -> Result<()> {
    let path = file(cx)?;
    let content = cx.users().to_file().map_err(|error| AclError::File(error.into()))?;
    cx.server.platform.replace_file(path, &content).map_err(|error| {
        log::warn!("Could not save the users to {}: {error}", path.display());
        AclError::SaveFailed
    })?;
    reply.ok();
    Ok(())
}

fn file<'a>(cx: &'a Context) -> Result<&'a Path> {
    Ok(given(&cx.config().aclfile).ok_or(AclError::NoFile)?)
}

fn apply(cx: &mut AllShards, users: Users) {
    cx.change_settings(|settings| Arc::make_mut(&mut settings.config).users = users);
    for entry in cx.server.clients.iter() {
        if has_lost_its_rights(cx, entry.value()) {
            cx.kill(entry.value());
        }
    }
}

/// Whether a client's user was removed, or may no longer use a channel that it subscribes to.
fn has_lost_its_rights(cx: &Context, client: &Client) -> bool {
    let Some(user) = cx.users().restricting(client) else { return false };
    let hears_too_much = |topic| {
        let names = cx
            .subscriber_table()
            .and_then(|subscriber_table| subscriber_table.subscriptions(client.id(), topic));
        names.into_iter().flatten().any(|name| !user.allows_channel(name, topic == Topic::Pattern))
    };
    cx.users().get(client.user.get()).is_none() || Topic::ALL.into_iter().any(hears_too_much)
}
