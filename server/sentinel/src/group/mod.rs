//! One monitored master, with its replicas and the other Sentinels that watch it.

mod coordinated;
mod discovery;
mod election;
mod failover;
mod watch;

pub use coordinated::FailoverKind;
pub use failover::FailoverStage;

use crate::address::Address;
use crate::error::Error;
use crate::host::Level;
use crate::instance::{Instance, ReconfState, Role, Vote};
use crate::local::LocalSentinel;
use crate::options::MasterSettings;
use crate::text;
use crate::timing::Period;

/// The master's index among the members.
pub const MASTER: usize = 0;
/// Bounds what false reports and hello messages can add.
const MOST_MEMBERS: usize = 1024;

#[derive(Clone, Copy)]
pub struct Failover {
    pub epoch: u64,
    pub stage: FailoverStage,
    pub stage_ms: u64,
    pub kind: FailoverKind,
}

pub struct MasterGroup {
    pub name: String,
    pub settings: MasterSettings,
    pub members: Vec<Instance>,
    /// The epoch of the failover that promoted this master. Where Sentinels disagree on the master,
    /// the greatest epoch wins.
    pub config_epoch: u64,
    /// This Sentinel's last vote.
    pub vote: Vote,
    /// Since when a quorum has seen the master down (`+odown`).
    pub odown_since_ms: Option<u64>,
    pub failover: Option<Failover>,
    /// When this Sentinel last started an election or voted for another, plus a random delay.
    attempt_ms: Option<u64>,
}

impl MasterGroup {
    /// Reads the arguments of `SENTINEL MONITOR`.
    pub fn parse(local: &mut LocalSentinel, words: &[Vec<u8>]) -> Result<MasterGroup, Error> {
        let [name, host, port, quorum] = words else {
            return Err(Error::Statement("monitor".into()));
        };
        let quorum: i32 = text::number(quorum).ok_or(Error::Quorum)?;
        let port: i64 = text::number(port).ok_or(Error::Port)?;
        let quorum = u64::try_from(quorum).ok().filter(|quorum| *quorum > 0);
        let settings = MasterSettings {
            quorum: quorum.ok_or(Error::QuorumTooSmall)?,
            down_after_ms: local.period_ms(Period::DefaultDownAfter),
            failover_timeout_ms: local.period_ms(Period::DefaultFailoverTimeout),
            parallel_syncs: 1,
            ..MasterSettings::default()
        };
        let port = port.try_into().map_err(|_| Error::PortRange)?;
        let address = Address::new(local, host, port).ok_or(Error::Host)?;
        Ok(MasterGroup {
            name: text::word(name).ok_or(Error::MasterName)?.to_owned(),
            settings,
            members: vec![Instance::new(Role::Master, address, local.now_ms)],
            config_epoch: 0,
            vote: Vote::default(),
            odown_since_ms: None,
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

    fn indexes_where(&self, is_wanted: impl Fn(&Instance) -> bool) -> Vec<usize> {
        (0..self.members.len()).filter(|&at| is_wanted(&self.members[at])).collect()
    }

    fn promoted(&self) -> Option<usize> {
        self.members.iter().position(|member| member.reconf == ReconfState::Promoted)
    }

    /// Where clients should write: the promoted replica, as soon as it is a master.
    pub fn current_address(&self) -> &Address {
        let promoted = self.promoted().filter(|_| self.is_at(FailoverStage::Reconfiguring));
        &self.members[promoted.unwrap_or(MASTER)].address
    }

    fn is_at(&self, stage: FailoverStage) -> bool {
        self.failover.is_some_and(|failover| failover.stage == stage)
    }

    /// A majority of all known Sentinels, whether they answer or not.
    pub fn majority(&self) -> usize {
        self.all(Role::Sentinel).count().div_ceil(2) + 1
    }

    /// Adds a replica, or with an id a Sentinel, unless it is known. Returns its index.
    pub fn add(
        &mut self,
        local: &mut LocalSentinel,
        address: Address,
        id: Option<&str>,
    ) -> Option<usize> {
        let is_known = self.members.iter().any(|member| {
            member.address.is(&address) || (id.is_some() && member.run_id.as_deref() == id)
        });
        if is_known || self.members.len() == MOST_MEMBERS {
            return None;
        }
        let role = if id.is_some() { Role::Sentinel } else { Role::Replica };
        let mut member = Instance::new(role, address, local.now_ms);
        member.run_id = id.map(String::from);
        self.members.push(member);
        local.is_unsaved = true;
        Some(self.members.len() - 1)
    }

    pub fn disconnect(&mut self, local: &mut LocalSentinel, is_meant: impl Fn(Role) -> bool) {
        let members = self.members.iter_mut().filter(|member| is_meant(member.role));
        members.for_each(|member| member.disconnect(local));
    }

    /// Forgets all members and makes `address` the master. With `keeps_sentinels`, the other
    /// Sentinels stay.
    pub fn reset(&mut self, local: &mut LocalSentinel, address: Address, keeps_sentinels: bool) {
        let stays = |role| keeps_sentinels && role == Role::Sentinel;
        self.disconnect(local, |role| !stays(role));
        self.members.retain(|member| stays(member.role));
        for peer in &mut self.members {
            // Its last reply, and any that is on its way, is about the old master.
            peer.sees_master_down = false;
            peer.asked_ms = None;
        }
        self.members.insert(MASTER, Instance::new(Role::Master, address, local.now_ms));
        (self.odown_since_ms, self.failover, self.attempt_ms) = (None, None, None);
        local.is_unsaved = true;
    }

    /// Makes `address` the master, and all other data servers its replicas.
    fn switch_master(&mut self, local: &mut LocalSentinel, address: Address) {
        let old = self.master().address.spaced(local);
        let text = format!("{} {old} {}", self.name, address.spaced(local));
        self.emit(local, Level::Warning, "+switch-master", &text);
        let servers = self.all(Role::Replica).chain([self.master()]);
        let servers: Vec<_> = servers.map(|server| server.address.clone()).collect();
        self.reset(local, address, true);
        servers.into_iter().for_each(|server| self.add_replica(local, server));
    }

    fn add_replica(&mut self, local: &mut LocalSentinel, address: Address) {
        if let Some(at) = self.add(local, address, None) {
            self.notice(local, "+slave", at);
        }
    }

    /// Tells the reconfiguration script that the master moves to `new`.
    fn reconfigure_clients(&self, local: &mut LocalSentinel, role: &str, new: &Address) {
        let old = &self.master().address;
        let (old_host, old_port) = (old.announced(local), old.port.to_string());
        let (new_host, new_port) = (new.announced(local), new.port.to_string());
        let arguments = [&self.name, role, "start", &old_host, &old_port, &new_host, &new_port];
        local.schedule_script(&self.settings.reconfiguration_script, &arguments);
    }

    pub fn name_of(&self, local: &LocalSentinel, member: &Instance) -> String {
        match member.role {
            Role::Master => self.name.clone(),
            Role::Replica => member.address.joined(local),
            Role::Sentinel => member.run_id.clone().unwrap_or_default(),
        }
    }

    /// A member as events name it.
    fn describe(&self, local: &LocalSentinel, at: usize) -> String {
        let member = &self.members[at];
        let (role, name) = (member.role.name(), self.name_of(local, member));
        let own = format!("{role} {name} {}", member.address.spaced(local));
        if at == MASTER {
            return own;
        }
        format!("{own} @ {} {}", self.name, self.master().address.spaced(local))
    }

    /// Warnings also go to the notification script.
    fn emit(&self, local: &mut LocalSentinel, level: Level, kind: &str, text: &str) {
        local.emit(level, kind, text);
        if level == Level::Warning {
            local.schedule_script(&self.settings.notification_script, &[kind, text]);
        }
    }

    fn notice(&self, local: &mut LocalSentinel, kind: &str, at: usize) {
        self.emit(local, Level::Notice, kind, &self.describe(local, at));
    }

    pub fn warn(&self, local: &mut LocalSentinel, kind: &str, at: usize) {
        self.emit(local, Level::Warning, kind, &self.describe(local, at));
    }

    pub fn detail(
        &self,
        local: &mut LocalSentinel,
        level: Level,
        kind: &str,
        at: usize,
        detail: &str,
    ) {
        self.emit(local, level, kind, &format!("{} {detail}", self.describe(local, at)));
    }

    pub fn announce_monitoring(&self, local: &mut LocalSentinel) {
        let quorum = format!("quorum {}", self.settings.quorum);
        self.detail(local, Level::Warning, "+monitor", MASTER, &quorum);
    }
}
