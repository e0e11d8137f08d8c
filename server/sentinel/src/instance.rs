//! One master, replica or other Sentinel: the links to it, and what is known of it.

use crate::address::Address;
use crate::hello::HELLO_CHANNEL;
use crate::host::SocketId;
use crate::link::{Link, SentCommand};
use crate::local::LocalSentinel;
use crate::options::MasterSettings;
use crate::report::InfoReport;
use crate::timing::Period;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    #[default]
    Master,
    Replica,
    Sentinel,
}

impl Role {
    pub fn name(self) -> &'static str {
        match self {
            Role::Master => "master",
            Role::Replica => "slave",
            Role::Sentinel => "sentinel",
        }
    }
}

/// How far a replica has come in the failover that this Sentinel leads.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum ReconfState {
    #[default]
    None,
    Promoted,
    Sent {
        at_ms: u64,
    },
    Syncing,
    Done,
}

#[derive(Clone, Default)]
pub struct Vote {
    /// The file holds only the epoch, so a restart forgets the leader.
    pub leader: Option<String>,
    pub epoch: u64,
}

impl Vote {
    pub fn is_for(&self, id: &str, epoch: u64) -> bool {
        self.epoch == epoch && self.leader.as_deref() == Some(id)
    }
}

/// Each `_ms` is the time at which something last happened.
#[derive(Default)]
pub struct Instance {
    /// The role that it should have.
    pub role: Role,
    pub address: Address,
    pub run_id: Option<String>,

    pub commands: Option<Link>,
    /// The subscription to hello messages, which only data servers get.
    pub hellos: Option<Link>,
    dialed_ms: Option<u64>,
    /// The oldest ping that has had no good reply.
    pub unanswered_ms: Option<u64>,
    pub pinged_ms: Option<u64>,
    pub replied_ms: u64,
    pub available_ms: u64,
    pub hello_sent_ms: Option<u64>,
    pub is_down: bool,
    pub went_down_ms: Option<u64>,
    pub was_told_to_kill_script: bool,
    /// When the master was seen to have restarted. It is cleared at its next `PONG`.
    pub rebooted_ms: Option<u64>,

    pub info: Option<String>,
    pub info_asked_ms: Option<u64>,
    pub info_ms: Option<u64>,
    pub report: InfoReport,
    pub reported_role: Role,
    pub role_changed_ms: u64,
    pub master_changed_ms: u64,
    pub reconf: ReconfState,

    pub hello_ms: u64,
    pub asked_ms: Option<u64>,
    pub is_down_reply_ms: Option<u64>,
    pub sees_master_down: bool,
    pub vote: Vote,
}

impl Instance {
    pub fn new(role: Role, address: Address, now_ms: u64) -> Instance {
        Instance {
            role,
            address,
            unanswered_ms: Some(now_ms),
            replied_ms: now_ms,
            available_ms: now_ms,
            report: InfoReport::parse(""),
            reported_role: role,
            role_changed_ms: now_ms,
            master_changed_ms: now_ms,
            hello_ms: now_ms,
            ..Instance::default()
        }
    }

    pub fn is_connected(&self) -> bool {
        self.commands.is_some()
    }

    pub fn pending_count(&self) -> usize {
        self.commands.as_ref().map_or(0, |link| link.awaited.len())
    }

    pub fn awaits(&self, sent: SentCommand) -> bool {
        self.commands.as_ref().is_some_and(|link| link.awaited.contains(&sent))
    }

    pub fn link_slot(&mut self, socket: SocketId) -> Option<&mut Option<Link>> {
        let mut slots = [&mut self.commands, &mut self.hellos].into_iter();
        slots.find(|slot| slot.as_ref().is_some_and(|link| link.socket == socket))
    }

    /// Sends a command if there is a link.
    pub fn send(&mut self, local: &mut LocalSentinel, sent: SentCommand, words: &[&[u8]]) {
        if let Some(link) = &mut self.commands {
            link.send(local, sent, words);
        }
    }

    pub fn ping(&mut self, local: &mut LocalSentinel, settings: &MasterSettings) {
        self.send(local, SentCommand::Ping, &[settings.command("PING")]);
        self.pinged_ms = Some(local.now_ms);
        self.unanswered_ms.get_or_insert(local.now_ms);
    }

    pub fn ask_for_info(&mut self, local: &mut LocalSentinel, settings: &MasterSettings) {
        self.send(local, SentCommand::Info, &[settings.command("INFO")]);
        self.info_asked_ms = Some(local.now_ms);
    }

    /// Makes it a replica of `master`, or a master.
    pub fn send_replicaof(
        &mut self,
        local: &mut LocalSentinel,
        settings: &MasterSettings,
        master: Option<&Address>,
    ) {
        let (host, port) = master.map_or(("NO".into(), "ONE".into()), |master| {
            (master.announced(local), master.port.to_string())
        });
        let words = [settings.command("SLAVEOF"), host.as_bytes(), port.as_bytes()];
        self.send_role_change(local, settings, Some(&words));
    }

    /// Has it keep the role that `change` gives it, or that it has taken by itself. Its clients are
    /// cut off, so that they ask a Sentinel again.
    pub fn send_role_change(
        &mut self,
        local: &mut LocalSentinel,
        settings: &MasterSettings,
        change: Option<&[&[u8]]>,
    ) {
        let client = settings.command("CLIENT");
        let rest: [&[&[u8]]; 3] = [
            &[settings.command("CONFIG"), b"REWRITE"],
            &[client, b"KILL", b"TYPE", b"normal"],
            &[client, b"KILL", b"TYPE", b"pubsub"],
        ];
        let commands = Vec::from_iter(change.into_iter().chain(rest));
        self.send_transaction(local, settings, SentCommand::Other, &commands);
    }

    /// `sent` names the reply to its `EXEC`.
    pub fn send_transaction(
        &mut self,
        local: &mut LocalSentinel,
        settings: &MasterSettings,
        sent: SentCommand,
        commands: &[&[&[u8]]],
    ) {
        self.send(local, SentCommand::Other, &[settings.command("MULTI")]);
        commands.iter().for_each(|words| self.send(local, SentCommand::Other, words));
        self.send(local, sent, &[settings.command("EXEC")]);
    }

    pub fn follows(&self, local: &mut LocalSentinel, master: &Address) -> bool {
        let Some(host) = &self.report.master_host else { return false };
        let followed = Address::new(local, host.as_bytes(), self.report.master_port);
        followed.is_some_and(|followed| followed.is(master))
    }

    pub fn disconnect(&mut self, local: &mut LocalSentinel) {
        local.close_link(self.commands.take());
        local.close_link(self.hellos.take());
    }

    /// Opens the links that are missing, at most once a ping period.
    pub fn connect(&mut self, local: &mut LocalSentinel, name: &str, settings: &MasterSettings) {
        let lacks_hellos = self.hellos.is_none() && self.role != Role::Sentinel;
        if (self.is_connected() && !lacks_hellos)
            || local.is_within(self.dialed_ms, local.period_ms(Period::Ping))
        {
            return;
        }
        self.dialed_ms = Some(local.now_ms);
        if !self.is_connected() {
            self.address.resolve(local);
            self.commands = self.dial(local, name, settings, "cmd");
            self.info_asked_ms = None;
            self.ping(local, settings);
        }
        if lacks_hellos {
            self.hellos = self.dial(local, name, settings, "pubsub");
            if let Some(link) = &mut self.hellos {
                let words = [settings.command("SUBSCRIBE"), HELLO_CHANNEL.as_bytes()];
                link.send(local, SentCommand::Other, &words);
            }
        }
    }

    fn dial(
        &self,
        local: &mut LocalSentinel,
        name: &str,
        settings: &MasterSettings,
        kind: &str,
    ) -> Option<Link> {
        let socket = local.host.connect(self.address.socket()?).ok()?;
        local.links.insert(socket, name.to_owned());
        let mut link = Link::new(socket, local.now_ms);
        let (user, password) = match (self.role, local.options.password.is_empty()) {
            (Role::Sentinel, true) => (Vec::new(), local.setup.requirepass.clone()),
            (Role::Sentinel, false) => (local.options.user.clone(), local.options.password.clone()),
            _ => (settings.user.clone(), settings.password.clone()),
        };
        if !password.is_empty() {
            let mut words = vec![settings.command("AUTH"), &user, &password];
            words.retain(|word| !word.is_empty());
            link.send(local, SentCommand::Login, &words);
        }
        let label = format!("sentinel-{:.8}-{kind}", local.id);
        let words = [settings.command("CLIENT"), b"SETNAME", label.as_bytes()];
        link.send(local, SentCommand::Other, &words);
        Some(link)
    }

    /// A link that has gone quiet may be dead at the other end, where a new one would work.
    pub fn drop_quiet_links(&mut self, local: &mut LocalSentinel, settings: &MasterSettings) {
        let is_old = |link: &Link| local.since(link.opened_ms) > local.period_ms(Period::LinkAge);
        let quiet_ms = self.unanswered_ms.map_or(0, |then| local.since(then.max(self.replied_ms)));
        let commands =
            self.commands.take_if(|link| is_old(link) && quiet_ms > settings.down_after_ms / 2);
        let hellos = self.hellos.take_if(|link| {
            is_old(link) && local.since(link.heard_ms) > 3 * local.period_ms(Period::Publish)
        });
        local.close_link(commands);
        local.close_link(hellos);
    }

    pub fn looks_down(&self, local: &LocalSentinel, settings: &MasterSettings) -> bool {
        let lost_ms = (!self.is_connected()).then_some(self.available_ms);
        let silent_ms = self.unanswered_ms.or(lost_ms).map_or(0, |then_ms| local.since(then_ms));
        let demotion_ms = settings.down_after_ms + 2 * local.period_ms(Period::Info);
        let is_demoted = (self.role, self.reported_role) == (Role::Master, Role::Replica)
            && local.since(self.role_changed_ms) > demotion_ms;
        let is_slow_to_boot =
            self.rebooted_ms.is_some_and(|then| local.since(then) > settings.reboot_down_after_ms);
        silent_ms > settings.down_after_ms || is_demoted || is_slow_to_boot
    }
}
