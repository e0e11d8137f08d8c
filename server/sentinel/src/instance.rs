//! One master, replica or other Sentinel: the links to it, and what is known of it.

use crate::address::Address;
use crate::hello::HELLO_CHANNEL;
use crate::host::SocketId;
use crate::link::{Link, Question};
use crate::node::Node;
use crate::options::Settings;
use crate::report::Report;
use crate::timing::Period;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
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

/// A replica's part in the failover that this Sentinel leads.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Part {
    None,
    Promoted,
    Told { at_ms: u64 },
    Syncing,
    Done,
}

#[derive(Clone, Default)]
pub struct Vote {
    /// Forgotten in a restart, while the epoch is not.
    pub leader: Option<String>,
    pub epoch: u64,
}

impl Vote {
    pub fn is_for(&self, id: &str, epoch: u64) -> bool {
        self.epoch == epoch && self.leader.as_deref() == Some(id)
    }
}

/// Each `_ms` is the time at which something last happened.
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
    pub greeted_ms: Option<u64>,
    pub is_down: bool,
    pub went_down_ms: Option<u64>,
    pub was_told_to_kill_script: bool,
    /// Until it answers `PONG` again.
    pub rebooted_ms: Option<u64>,

    pub info: Option<String>,
    pub info_asked_ms: Option<u64>,
    pub info_ms: Option<u64>,
    pub report: Report,
    pub reported_role: Role,
    pub role_changed_ms: u64,
    pub master_changed_ms: u64,
    pub part: Part,

    pub hello_ms: u64,
    pub asked_ms: Option<u64>,
    pub opinion_ms: Option<u64>,
    pub sees_master_down: bool,
    pub vote: Vote,
}

impl Instance {
    pub fn new(role: Role, address: Address, now_ms: u64) -> Instance {
        Instance {
            role,
            address,
            run_id: None,
            commands: None,
            hellos: None,
            dialed_ms: None,
            unanswered_ms: Some(now_ms),
            pinged_ms: None,
            replied_ms: now_ms,
            available_ms: now_ms,
            greeted_ms: None,
            is_down: false,
            went_down_ms: None,
            was_told_to_kill_script: false,
            rebooted_ms: None,
            info: None,
            info_asked_ms: None,
            info_ms: None,
            report: Report::parse(""),
            reported_role: role,
            role_changed_ms: now_ms,
            master_changed_ms: now_ms,
            part: Part::None,
            hello_ms: now_ms,
            asked_ms: None,
            opinion_ms: None,
            sees_master_down: false,
            vote: Vote::default(),
        }
    }

    pub fn is_connected(&self) -> bool {
        self.commands.is_some()
    }

    pub fn pending_count(&self) -> usize {
        self.commands.as_ref().map_or(0, |link| link.awaited.len())
    }

    pub fn awaits(&self, question: Question) -> bool {
        self.commands.as_ref().is_some_and(|link| link.awaited.contains(&question))
    }

    pub fn link_slot(&mut self, socket: SocketId) -> Option<&mut Option<Link>> {
        let mut slots = [&mut self.commands, &mut self.hellos].into_iter();
        slots.find(|slot| slot.as_ref().is_some_and(|link| link.socket == socket))
    }

    /// Sends a command if there is a link.
    pub fn send(&mut self, node: &mut Node, question: Question, words: &[&[u8]]) {
        if let Some(link) = &mut self.commands {
            link.send(node, question, words);
        }
    }

    pub fn ping(&mut self, node: &mut Node, settings: &Settings) {
        self.send(node, Question::Ping, &[settings.command("PING")]);
        self.pinged_ms = Some(node.now_ms);
        self.unanswered_ms.get_or_insert(node.now_ms);
    }

    pub fn ask_for_info(&mut self, node: &mut Node, settings: &Settings) {
        self.send(node, Question::Info, &[settings.command("INFO")]);
        self.info_asked_ms = Some(node.now_ms);
    }

    /// Makes it a replica of `master`, or a master. Its clients are cut off, so that they ask a
    /// Sentinel again.
    pub fn assign(&mut self, node: &mut Node, settings: &Settings, master: Option<&Address>) {
        let (host, port) = master.map_or(("NO".into(), "ONE".into()), |master| {
            (master.announced(node), master.port.to_string())
        });
        let client = settings.command("CLIENT");
        let transaction: [&[&[u8]]; 6] = [
            &[settings.command("MULTI")],
            &[settings.command("SLAVEOF"), host.as_bytes(), port.as_bytes()],
            &[settings.command("CONFIG"), b"REWRITE"],
            &[client, b"KILL", b"TYPE", b"normal"],
            &[client, b"KILL", b"TYPE", b"pubsub"],
            &[settings.command("EXEC")],
        ];
        transaction.iter().for_each(|words| self.send(node, Question::Other, words));
    }

    pub fn follows(&self, node: &mut Node, master: &Address) -> bool {
        let Some(host) = &self.report.master_host else { return false };
        let followed = Address::new(node, host.as_bytes(), self.report.master_port);
        followed.is_some_and(|followed| followed.is(master))
    }

    pub fn disconnect(&mut self, node: &mut Node) {
        node.close_link(self.commands.take());
        node.close_link(self.hellos.take());
    }

    /// Opens the links that are missing, at most once a ping period.
    pub fn connect(&mut self, node: &mut Node, name: &str, settings: &Settings) {
        let lacks_hellos = self.hellos.is_none() && self.role != Role::Sentinel;
        if (self.is_connected() && !lacks_hellos)
            || node.is_within(self.dialed_ms, node.period_ms(Period::Ping))
        {
            return;
        }
        self.dialed_ms = Some(node.now_ms);
        if !self.is_connected() {
            self.address.resolve(node);
            self.commands = self.dial(node, name, settings, "cmd");
            self.info_asked_ms = None;
            self.ping(node, settings);
        }
        if lacks_hellos {
            self.hellos = self.dial(node, name, settings, "pubsub");
            if let Some(link) = &mut self.hellos {
                let words = [settings.command("SUBSCRIBE"), HELLO_CHANNEL.as_bytes()];
                link.send(node, Question::Other, &words);
            }
        }
    }

    fn dial(&self, node: &mut Node, name: &str, settings: &Settings, kind: &str) -> Option<Link> {
        let socket = node.host.connect(self.address.socket()?).ok()?;
        node.links.insert(socket, name.to_owned());
        let mut link = Link::new(socket, node.now_ms);
        let (user, password) = match (self.role, node.options.password.is_empty()) {
            (Role::Sentinel, true) => (Vec::new(), node.setup.requirepass.clone()),
            (Role::Sentinel, false) => (node.options.user.clone(), node.options.password.clone()),
            _ => (settings.user.clone(), settings.password.clone()),
        };
        if !password.is_empty() {
            let mut words = vec![settings.command("AUTH"), &user, &password];
            words.retain(|word| !word.is_empty());
            link.send(node, Question::Login, &words);
        }
        let label = format!("sentinel-{:.8}-{kind}", node.id);
        let words = [settings.command("CLIENT"), b"SETNAME", label.as_bytes()];
        link.send(node, Question::Other, &words);
        Some(link)
    }

    /// A link that has gone quiet may be dead at the other end, where a new one would work.
    pub fn drop_quiet_links(&mut self, node: &mut Node, settings: &Settings) {
        let is_old = |link: &Link| node.since(link.opened_ms) > node.period_ms(Period::LinkAge);
        let quiet_ms = self.unanswered_ms.map_or(0, |then| node.since(then.max(self.replied_ms)));
        let commands =
            self.commands.take_if(|link| is_old(link) && quiet_ms > settings.down_after_ms / 2);
        let hellos = self.hellos.take_if(|link| {
            is_old(link) && node.since(link.heard_ms) > 3 * node.period_ms(Period::Publish)
        });
        node.close_link(commands);
        node.close_link(hellos);
    }

    pub fn looks_down(&self, node: &Node, settings: &Settings) -> bool {
        let lost_ms = (!self.is_connected()).then_some(self.available_ms);
        let silent_ms = self.unanswered_ms.or(lost_ms).map_or(0, |then_ms| node.since(then_ms));
        let demotion_ms = settings.down_after_ms + 2 * node.period_ms(Period::Info);
        let is_demoted = (self.role, self.reported_role) == (Role::Master, Role::Replica)
            && node.since(self.role_changed_ms) > demotion_ms;
        let is_slow_to_boot =
            self.rebooted_ms.is_some_and(|then| node.since(then) > settings.reboot_down_after_ms);
        silent_ms > settings.down_after_ms || is_demoted || is_slow_to_boot
    }
}
