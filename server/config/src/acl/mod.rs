//! Users, and what each may do.
//!
//! The users are part of the settings' snapshot, so a request is judged at its origin, with no
//! lock, by exactly the rules that are in force at its position.

mod acl_log;
mod command_set;
mod file;
mod password;
mod pattern;
mod selector;
mod selector_denial;
mod user;

use std::sync::{Arc, LazyLock};

use imbl::OrdMap;

use crate::prelude::*;
pub use acl_log::{AclLog, AclLogEntry};
pub use command_set::category;
pub use file::{Declaration, load};
pub use password::Secret;
pub use selector::{Channels, Selector};
pub use selector_denial::SelectorDenial;
pub use user::User;

/// An id is never reused, so a client of a removed user cannot inherit another's rights.
pub type UserId = u64;

/// The user of the server's own work, such as loading the AOF. No rule restricts it.
const SERVER_ID: UserId = 0;
const DEFAULT_ID: UserId = 1;
pub const DEFAULT_NAME: &[u8] = b"default";

/// Stands in for a removed user until its clients are gone.
static NOBODY: LazyLock<User> = LazyLock::new(|| User::new(b"", Channels::None));

/// A copy shares its maps with the original, so a change costs the same for any number of users.
#[derive(Clone, Debug, PartialEq, Eq, SmartDefault)]
pub struct Users {
    /// The default user is kept outside the map, since most clients use it.
    #[default(Arc::new(User::open_default()))]
    default: Arc<User>,
    others: OrdMap<UserId, Arc<User>>,
    #[default(OrdMap::unit(DEFAULT_NAME.into(), DEFAULT_ID))]
    ids: OrdMap<Box<[u8]>, UserId>,
    #[default(DEFAULT_ID)]
    last_id: UserId,
}

impl Users {
    pub fn id(&self, name: &[u8]) -> Option<UserId> {
        self.ids.get(name).copied()
    }

    pub fn find(&self, name: &[u8]) -> Option<&User> {
        self.get(self.id(name)?)
    }

    #[inline]
    pub fn get(&self, id: UserId) -> Option<&User> {
        if id == DEFAULT_ID { Some(&self.default) } else { self.others.get(&id).map(Arc::as_ref) }
    }

    /// All users, sorted by name.
    pub fn all(&self) -> Vec<&User> {
        self.ids.values().filter_map(|id| self.get(*id)).collect()
    }

    #[inline]
    pub fn of(&self, client: &Client) -> &User {
        self.get(client.user.get()).unwrap_or_else(|| &NOBODY)
    }

    /// The user of `client`, unless it may do everything.
    #[inline]
    pub fn restricting(&self, client: &Client) -> Option<&User> {
        let user = (client.user.get() != SERVER_ID).then(|| self.of(client));
        user.filter(|user| !user.may_do_everything())
    }

    /// Adds `user`, or replaces the one of its name, whose clients stay logged in.
    pub fn put(&mut self, user: User) {
        let id = *self.ids.entry(user.name().into()).or_insert(self.last_id + 1);
        self.last_id = self.last_id.max(id);
        if id == DEFAULT_ID {
            self.default = Arc::new(user);
        } else {
            self.others.insert(id, Arc::new(user));
        }
    }

    /// Returns whether there was such a user. The default one stays.
    pub fn remove(&mut self, name: &[u8]) -> bool {
        let user = self.id(name).and_then(|id| self.others.remove(&id));
        user.is_some() && self.ids.remove(name).is_some()
    }

    /// Makes this the only password of the default user. An empty one is none.
    pub fn require_password(&mut self, password: &[u8]) {
        Arc::make_mut(&mut self.default).require_password(password);
    }

    pub fn default_user(&self) -> &User {
        &self.default
    }

    /// Switches `client` to the default user, as on a new connection.
    pub fn log_out(&self, client: &Client) {
        client.user.set(DEFAULT_ID);
        client.set_flags(ClientFlags::UNAUTHENTICATED, !self.default.is_open());
    }

    /// Returns whether the name and the password were right. If not, `client` stays as it was.
    pub fn log_in(&self, client: &Client, name: &[u8], password: &[u8]) -> bool {
        let id = self.id(name);
        // An unknown name costs a hash too, so that the time taken does not tell who exists.
        let is_right = id.and_then(|id| self.get(id)).unwrap_or_else(|| &NOBODY).accepts(password);
        let Some(id) = id.filter(|_| is_right) else { return false };
        client.user.set(id);
        client.set_flags(ClientFlags::UNAUTHENTICATED, false);
        true
    }

    #[inline]
    pub fn demands_login(&self, flags: ClientFlags) -> bool {
        flags.contains(ClientFlags::UNAUTHENTICATED) && !self.default.is_open()
    }
}
