//! One monitored master, with its replicas and the other Sentinels that watch it.

mod discovery;
mod election;
mod failover;
mod watch;

pub use failover::Stage;

use crate::address::Address;
use crate::error::Error;
use crate::host::Level;
use crate::instance::{Instance, Part, Role, Vote};
use crate::node::Node;
use crate::options::Settings;
use crate::text;
use crate::timing::Period;

/// The master's place among the members.
pub const MASTER: usize = 0;
/// Bounds what false reports and hello messages can add.
const MOST_MEMBERS: usize = 1024;

#[derive(Clone, Copy)]
pub struct Failover {
    pub epoch: u64,
    pub stage: Stage,
    pub stage_ms: u64,
    /// Asked for by `SENTINEL FAILOVER`, so it needs no votes.
    pub is_forced: bool,
}

pub struct Group {
    pub name: String,
    pub settings: Settings,
    pub members: Vec<Instance>,
    /// The epoch of the failover that made this master. The view with the greatest one wins.
    pub config_epoch: u64,
    /// This Sentinel's last vote.
    pub vote: Vote,
    /// Since when a quorum has seen the master down.
    pub agreed_down_ms: Option<u64>,
    pub failover: Option<Failover>,
    /// When this Sentinel last stood for election or voted for another, plus a random delay.
    attempt_ms: Option<u64>,
}

impl Group {
    /// Reads the arguments of `SENTINEL MONITOR`.
    pub fn parse(node: &mut Node, words: &[Vec<u8>]) -> Result<Group, Error> {
        let [name, host, port, quorum] = words else {
            return Err(Error::Statement("monitor".into()));
        };
        let quorum: i32 = text::number(quorum).ok_or(Error::Quorum)?;
        let port: i64 = text::number(port).ok_or(Error::Port)?;
        let quorum = u64::try_from(quorum).ok().filter(|quorum| *quorum > 0);
        let settings = Settings {
            quorum: quorum.ok_or(Error::QuorumTooSmall)?,
            down_after_ms: node.period_ms(Period::DefaultDownAfter),
            failover_timeout_ms: node.period_ms(Period::DefaultFailoverTimeout),
            parallel_syncs: 1,
            ..Settings::default()
        };
        let port = port.try_into().map_err(|_| Error::PortRange)?;
        let address = Address::new(node, host, port).ok_or(Error::Host)?;
        Ok(Group {
            name: text::word(name).ok_or(Error::MasterName)?.to_owned(),
            settings,
            members: vec![Instance::new(Role::Master, address, node.now_ms)],
            config_epoch: 0,
            vote: Vote::default(),
            agreed_down_ms: None,
            failover: None,
            attempt_ms: None,
        })
    }

    pub fn master(&self) -> &Instance {
        &self.members[MASTER]
    }

    pub fn all(&self, role: Role) -> impl Iterator<Item = &Instance> {
        self.members.iter().filter(move |member| member.role == role)
    }

    fn places(&self, is_wanted: impl Fn(&Instance) -> bool) -> Vec<usize> {
        (0..self.members.len()).filter(|&at| is_wanted(&self.members[at])).collect()
    }

    fn promoted(&self) -> Option<usize> {
        self.members.iter().position(|member| member.part == Part::Promoted)
    }

    /// Where clients should write: the promoted replica, as soon as it is a master.
    pub fn current_address(&self) -> &Address {
        let promoted = self.promoted().filter(|_| self.is_at(Stage::Reconfiguring));
        &self.members[promoted.unwrap_or(MASTER)].address
    }

    fn is_at(&self, stage: Stage) -> bool {
        self.failover.is_some_and(|failover| failover.stage == stage)
    }

    /// Of all the Sentinels that are known, whether they answer or not.
    pub fn majority(&self) -> usize {
        self.all(Role::Sentinel).count().div_ceil(2) + 1
    }

    /// Adds a replica, or with an id a Sentinel, unless it is known. Returns its place.
    pub fn add(&mut self, node: &mut Node, address: Address, id: Option<&str>) -> Option<usize> {
        let is_known = self.members.iter().any(|member| {
            member.address.is(&address) || (id.is_some() && member.run_id.as_deref() == id)
        });
        if is_known || self.members.len() == MOST_MEMBERS {
            return None;
        }
        let role = if id.is_some() { Role::Sentinel } else { Role::Replica };
        let mut member = Instance::new(role, address, node.now_ms);
        member.run_id = id.map(String::from);
        self.members.push(member);
        node.is_unsaved = true;
        Some(self.members.len() - 1)
    }

    pub fn disconnect(&mut self, node: &mut Node, is_meant: impl Fn(Role) -> bool) {
        let members = self.members.iter_mut().filter(|member| is_meant(member.role));
        members.for_each(|member| member.disconnect(node));
    }

    /// Starts afresh with the master at `address`, and keeps only the other Sentinels, if those.
    pub fn reset(&mut self, node: &mut Node, address: Address, keeps_sentinels: bool) {
        let stays = |role| keeps_sentinels && role == Role::Sentinel;
        self.disconnect(node, |role| !stays(role));
        self.members.retain(|member| stays(member.role));
        for peer in &mut self.members {
            // What it said, or is about to say, is about the old master.
            peer.sees_master_down = false;
            peer.asked_ms = None;
        }
        self.members.insert(MASTER, Instance::new(Role::Master, address, node.now_ms));
        (self.agreed_down_ms, self.failover, self.attempt_ms) = (None, None, None);
        node.is_unsaved = true;
    }

    /// Makes `address` the master, and all other data servers its replicas.
    fn switch_master(&mut self, node: &mut Node, address: Address) {
        let old = self.master().address.spaced(node);
        let text = format!("{} {old} {}", self.name, address.spaced(node));
        self.emit(node, Level::Warning, "+switch-master", &text);
        let servers = self.all(Role::Replica).chain([self.master()]);
        let servers: Vec<_> = servers.map(|server| server.address.clone()).collect();
        self.reset(node, address, true);
        servers.into_iter().for_each(|server| self.add_replica(node, server));
    }

    fn add_replica(&mut self, node: &mut Node, address: Address) {
        if let Some(at) = self.add(node, address, None) {
            self.notice(node, "+slave", at);
        }
    }

    /// Tells the reconfiguration script that the master moves to `new`.
    fn reconfigure_clients(&self, node: &mut Node, part: &str, new: &Address) {
        let old = &self.master().address;
        let (old_host, old_port) = (old.announced(node), old.port.to_string());
        let (new_host, new_port) = (new.announced(node), new.port.to_string());
        let arguments = [&self.name, part, "start", &old_host, &old_port, &new_host, &new_port];
        node.schedule_script(&self.settings.reconfiguration_script, &arguments);
    }

    pub fn name_of(&self, node: &Node, member: &Instance) -> String {
        match member.role {
            Role::Master => self.name.clone(),
            Role::Replica => member.address.joined(node),
            Role::Sentinel => member.run_id.clone().unwrap_or_default(),
        }
    }

    /// A member as events name it.
    fn describe(&self, node: &Node, at: usize) -> String {
        let member = &self.members[at];
        let (role, name) = (member.role.name(), self.name_of(node, member));
        let own = format!("{role} {name} {}", member.address.spaced(node));
        if at == MASTER {
            return own;
        }
        format!("{own} @ {} {}", self.name, self.master().address.spaced(node))
    }

    /// Warnings also go to the notification script.
    fn emit(&self, node: &mut Node, level: Level, kind: &str, text: &str) {
        node.emit(level, kind, text);
        if level == Level::Warning {
            node.schedule_script(&self.settings.notification_script, &[kind, text]);
        }
    }

    fn notice(&self, node: &mut Node, kind: &str, at: usize) {
        self.emit(node, Level::Notice, kind, &self.describe(node, at));
    }

    pub fn warn(&self, node: &mut Node, kind: &str, at: usize) {
        self.emit(node, Level::Warning, kind, &self.describe(node, at));
    }

    pub fn detail(&self, node: &mut Node, level: Level, kind: &str, at: usize, detail: &str) {
        self.emit(node, level, kind, &format!("{} {detail}", self.describe(node, at)));
    }

    pub fn announce_monitoring(&self, node: &mut Node) {
        let quorum = format!("quorum {}", self.settings.quorum);
        self.detail(node, Level::Warning, "+monitor", MASTER, &quorum);
    }
}
