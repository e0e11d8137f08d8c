//! Choosing connections, and `CLIENT KILL`.

use rondo_config::acl::UserId;
use rondo_model::client::ClientId;

use crate::prelude::*;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Class {
    Normal,
    Master,
    Replica,
    Subscriber,
}

impl Class {
    pub fn read(args: &mut Args) -> Result<Class> {
        let names = [
            ("normal", Class::Normal),
            ("master", Class::Master),
            ("primary", Class::Master),
            ("replica", Class::Replica),
            ("slave", Class::Replica),
            ("pubsub", Class::Subscriber),
        ];
        args.choice(&names)
            .ok_or_else(|| AdminError::ClientType(Quoted::whole(args.bytes())).into())
    }

    fn of(client: &Client) -> Class {
        if client.flags().contains(ClientFlags::REPLICA) {
            Class::Replica
        } else if client.flags().contains(ClientFlags::SUBSCRIBED) {
            Class::Subscriber
        } else {
            Class::Normal
        }
    }
}

/// A client passes if it meets every condition that is given.
#[derive(Default)]
pub struct Filter<'a> {
    id: Option<ClientId>,
    class: Option<Class>,
    user: Option<UserId>,
    peer: Option<&'a [u8]>,
    local: Option<&'a [u8]>,
    least_age_s: u64,
    skips_caller: bool,
}

impl<'a> Filter<'a> {
    pub fn of_class(class: Class) -> Self {
        Filter { class: Some(class), ..Filter::default() }
    }

    fn read(cx: &Context, args: &mut Args<'a>) -> Result<Self> {
        let mut filter = Filter { skips_caller: true, ..Filter::default() };
        while args.len() > 1 {
            if args.flag("id") {
                let Ok(id @ 1..) = args.integer() else {
                    return Err(AdminError::ClientIdNotPositive.into());
                };
                filter.id = Some(id as u64);
            } else if args.flag("maxage") {
                let age_s @ 1.. = args.integer_or::<i64>(AdminError::MaxAgeNotInteger)? else {
                    return Err(AdminError::MaxAgeNotPositive.into());
                };
                filter.least_age_s = age_s as u64;
            } else if args.flag("type") {
                filter.class = Some(Class::read(args)?);
            } else if args.flag("addr") {
                filter.peer = args.optional();
            } else if args.flag("laddr") {
                filter.local = args.optional();
            } else if args.flag("user") {
                let name = args.bytes();
                let unknown = || AdminError::NoSuchUser(Quoted::whole(name));
                filter.user = Some(cx.users().id(name).ok_or_else(unknown)?);
            } else if args.flag("skipme") {
                filter.skips_caller =
                    args.choice(&[("yes", true), ("no", false)]).ok_or(Error::Syntax)?;
            } else {
                break;
            }
        }
        args.finish().map(|()| filter)
    }

    /// The clients that pass, oldest first.
    pub fn clients(&self, cx: &Context) -> Vec<Arc<Client>> {
        let ids = self.id.map_or(0..=ClientId::MAX, |id| id..=id);
        let clients = cx.server.clients.range(ids).map(|entry| Arc::clone(entry.value()));
        clients.filter(|client| self.passes(cx, client)).collect()
    }

    /// The link to a master is not in the client list, so only `TYPE master` alone selects it.
    fn takes_master(&self) -> bool {
        self.class == Some(Class::Master)
            && self.id.or(self.user).is_none()
            && self.peer.or(self.local).is_none()
            && self.least_age_s == 0
    }

    fn passes(&self, cx: &Context, client: &Client) -> bool {
        self.class.is_none_or(|class| class == Class::of(client))
            && self.user.is_none_or(|user| user == client.user.get())
            && self.peer.is_none_or(|peer| peer == client.endpoints.peer.as_bytes())
            && self.local.is_none_or(|local| local == client.endpoints.local.as_bytes())
            && cx.seconds_since(client.created_ms.get()) >= self.least_age_s
            && !(self.skips_caller && client.id() == cx.client().id())
    }
}

pub fn kill(cx: &mut AllShards, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let is_address = args.len() == 1;
    let filter = if is_address {
        Filter { peer: args.optional(), ..Filter::default() }
    } else {
        Filter::read(cx, args)?
    };
    let victims = filter.clients(cx);
    victims.iter().for_each(|victim| cx.kill(victim));
    if !victims.is_empty() {
        // A victim's round that is planned and not yet run must not take effect after this reply.
        cx.change_settings(|_| ());
    }
    let cuts_link = filter.takes_master() && cx.server.replication()?.cut_link();
    match victims.len() + usize::from(cuts_link) {
        0 if is_address => return Err(AdminError::NoSuchClient.into()),
        _ if is_address => reply.ok(),
        count => reply.integer(count),
    }
    Ok(())
}
