//! Learns of replicas from `INFO`, and of Sentinels and newer masters from hello messages.

use super::{MASTER, MasterGroup};
use crate::address::Address;
use crate::hello::Hello;
use crate::host::Level;
use crate::instance::{Instance, Role};
use crate::local::LocalSentinel;
use crate::report::InfoReport;
use crate::timing::Period;

impl MasterGroup {
    pub(super) fn handle_info(&mut self, local: &mut LocalSentinel, at: usize, info: &[u8]) {
        let info = String::from_utf8_lossy(info).into_owned();
        let mut report = InfoReport::parse(&info);
        let (run_id, role) = (report.run_id.take(), report.role);
        let replicas = std::mem::take(&mut report.replicas);
        let member = &mut self.members[at];
        let old = &member.report;
        if (&old.master_host, old.master_port) != (&report.master_host, report.master_port) {
            member.master_changed_ms = local.now_ms;
        }
        (member.report, member.info, member.info_ms) = (report, Some(info), Some(local.now_ms));
        if let Some(run_id) = run_id {
            self.note_run_id(local, at, run_id);
        }
        for (host, port) in replicas.into_iter().filter(|_| at == MASTER) {
            if let Some(address) = Address::new(local, host.as_bytes(), port) {
                self.add_replica(local, address);
            }
        }
        let Some(role) = role else { return };
        self.note_role(local, at, role);
        if at == MASTER || local.is_tilted() {
            return;
        }
        if self.failover.is_some() {
            self.note_progress(local, at);
        } else {
            self.fix_replica(local, at);
        }
    }

    fn note_run_id(&mut self, local: &mut LocalSentinel, at: usize, run_id: String) {
        let member = &mut self.members[at];
        if member.run_id.replace(run_id.clone()).is_some_and(|old| old != run_id) {
            let is_timed = at == MASTER && self.settings.reboot_down_after_ms != 0;
            member.rebooted_ms = is_timed.then_some(local.now_ms);
            self.notice(local, "+reboot", at);
        }
    }

    fn note_role(&mut self, local: &mut LocalSentinel, at: usize, role: Role) {
        let member = &mut self.members[at];
        if std::mem::replace(&mut member.reported_role, role) != role {
            member.role_changed_ms = local.now_ms;
            let kind = if role == member.role { "+role-change" } else { "-role-change" };
            let detail = format!("new reported role is {}", role.name());
            self.detail(local, Level::Verbose, kind, at, &detail);
        }
    }

    /// Points a stray replica at the master. It first waits long enough to hear of a failover
    /// that another Sentinel may be leading.
    fn fix_replica(&mut self, local: &mut LocalSentinel, at: usize) {
        let (master, replica) = (self.master().address.clone(), &self.members[at]);
        let (kind, changed_ms, wait_ms) = if replica.reported_role == Role::Master {
            ("+convert-to-slave", replica.role_changed_ms, 4 * local.period_ms(Period::Publish))
        } else if replica.follows(local, &master) {
            return;
        } else {
            ("+fix-slave-config", replica.master_changed_ms, self.settings.failover_timeout_ms)
        };
        if self.is_master_sound(local)
            && local.since(changed_ms) > wait_ms
            && !local.is_within(replica.went_down_ms, wait_ms)
        {
            self.members[at].send_replicaof(local, &self.settings, Some(&master));
            self.notice(local, kind, at);
        }
    }

    pub fn handle_hello(&mut self, local: &mut LocalSentinel, hello: &Hello) {
        let Some(at) = self.find_or_add_sender(local, hello) else { return };
        self.members[at].hello_ms = local.now_ms;
        self.raise_epoch(local, hello.current_epoch.max(hello.config_epoch));
        if hello.config_epoch <= self.config_epoch {
            return;
        }
        let Some(address) = Address::new(local, hello.master_host.as_bytes(), hello.master_port)
        else {
            return;
        };
        (self.config_epoch, local.is_unsaved) = (hello.config_epoch, true);
        if !address.is(&self.master().address) {
            self.warn(local, "+config-update-from", at);
            self.reconfigure_clients(local, "observer", &address);
            self.switch_master(local, address);
        } else if self.failover.is_some_and(|failover| failover.epoch <= hello.config_epoch) {
            self.warn(local, "+config-update-from", at);
            self.end_failover(local);
        }
    }

    /// Finds or adds the sender. Neither an id nor an address may count twice in an election.
    fn find_or_add_sender(&mut self, local: &mut LocalSentinel, hello: &Hello) -> Option<usize> {
        let address = Address::new(local, hello.host.as_bytes(), hello.port)?;
        let find = |group: &MasterGroup, is_it: &dyn Fn(&Instance) -> bool| {
            group.members.iter().position(|peer| peer.role == Role::Sentinel && is_it(peer))
        };
        let has_id = |peer: &Instance| peer.run_id.as_deref() == Some(hello.id);
        if let Some(at) = find(self, &|peer| peer.address.is(&address)) {
            if has_id(&self.members[at]) {
                return Some(at);
            }
            self.notice(local, "+sentinel-invalid-addr", at);
            self.members.remove(at).disconnect(local);
        }
        if let Some(at) = find(self, &has_id) {
            let detail = format!("ip {} port {} for {}", hello.host, hello.port, hello.id);
            self.detail(local, Level::Notice, "+sentinel-address-switch", MASTER, &detail);
            self.members[at].disconnect(local);
            (self.members[at].address, local.is_unsaved) = (address, true);
            return Some(at);
        }
        self.add(local, address, Some(hello.id)).inspect(|&at| self.notice(local, "+sentinel", at))
    }
}
