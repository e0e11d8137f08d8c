//! Learns of replicas from `INFO`, and of Sentinels and newer masters from hello messages.

use super::{Group, MASTER};
use crate::address::Address;
use crate::hello::Hello;
use crate::host::Level;
use crate::instance::{Instance, Role};
use crate::node::Node;
use crate::report::Report;
use crate::timing::Period;

impl Group {
    pub(super) fn hear_info(&mut self, node: &mut Node, at: usize, info: &[u8]) {
        let info = String::from_utf8_lossy(info).into_owned();
        let mut report = Report::parse(&info);
        let (run_id, role) = (report.run_id.take(), report.role);
        let replicas = std::mem::take(&mut report.replicas);
        let member = &mut self.members[at];
        let old = &member.report;
        if (&old.master_host, old.master_port) != (&report.master_host, report.master_port) {
            member.master_changed_ms = node.now_ms;
        }
        (member.report, member.info, member.info_ms) = (report, Some(info), Some(node.now_ms));
        if let Some(run_id) = run_id {
            self.note_run_id(node, at, run_id);
        }
        for (host, port) in replicas.into_iter().filter(|_| at == MASTER) {
            if let Some(address) = Address::new(node, host.as_bytes(), port) {
                self.add_replica(node, address);
            }
        }
        let Some(role) = role else { return };
        self.note_role(node, at, role);
        if at == MASTER || node.is_tilted() {
            return;
        }
        if self.failover.is_some() {
            self.note_progress(node, at);
        } else {
            self.correct(node, at);
        }
    }

    fn note_run_id(&mut self, node: &mut Node, at: usize, run_id: String) {
        let member = &mut self.members[at];
        if member.run_id.replace(run_id.clone()).is_some_and(|old| old != run_id) {
            let is_timed = at == MASTER && self.settings.reboot_down_after_ms != 0;
            member.rebooted_ms = is_timed.then_some(node.now_ms);
            self.notice(node, "+reboot", at);
        }
    }

    fn note_role(&mut self, node: &mut Node, at: usize, role: Role) {
        let member = &mut self.members[at];
        if std::mem::replace(&mut member.reported_role, role) != role {
            member.role_changed_ms = node.now_ms;
            let kind = if role == member.role { "+role-change" } else { "-role-change" };
            let detail = format!("new reported role is {}", role.name());
            self.detail(node, Level::Verbose, kind, at, &detail);
        }
    }

    /// Points a stray replica at the master. It first waits long enough to hear of a failover
    /// that another Sentinel may be leading.
    fn correct(&mut self, node: &mut Node, at: usize) {
        let (master, replica) = (self.master().address.clone(), &self.members[at]);
        let (kind, changed_ms, wait_ms) = if replica.reported_role == Role::Master {
            ("+convert-to-slave", replica.role_changed_ms, 4 * node.period_ms(Period::Publish))
        } else if replica.follows(node, &master) {
            return;
        } else {
            ("+fix-slave-config", replica.master_changed_ms, self.settings.failover_timeout_ms)
        };
        if self.is_master_sound(node)
            && node.since(changed_ms) > wait_ms
            && !node.is_within(replica.went_down_ms, wait_ms)
        {
            self.members[at].assign(node, &self.settings, Some(&master));
            self.notice(node, kind, at);
        }
    }

    pub fn hear(&mut self, node: &mut Node, hello: &Hello) {
        let Some(at) = self.meet(node, hello) else { return };
        self.members[at].hello_ms = node.now_ms;
        self.raise_epoch(node, hello.current_epoch.max(hello.config_epoch));
        if hello.config_epoch <= self.config_epoch {
            return;
        }
        let Some(address) = Address::new(node, hello.master_host.as_bytes(), hello.master_port)
        else {
            return;
        };
        (self.config_epoch, node.is_unsaved) = (hello.config_epoch, true);
        if !address.is(&self.master().address) {
            self.warn(node, "+config-update-from", at);
            self.reconfigure_clients(node, "observer", &address);
            self.switch_master(node, address);
        } else if self.failover.is_some_and(|failover| failover.epoch <= hello.config_epoch) {
            self.warn(node, "+config-update-from", at);
            self.end_failover();
        }
    }

    /// Finds or adds the sender. Neither an id nor an address may count twice in an election.
    fn meet(&mut self, node: &mut Node, hello: &Hello) -> Option<usize> {
        let address = Address::new(node, hello.host.as_bytes(), hello.port)?;
        let find = |group: &Group, is_it: &dyn Fn(&Instance) -> bool| {
            group.members.iter().position(|peer| peer.role == Role::Sentinel && is_it(peer))
        };
        let has_id = |peer: &Instance| peer.run_id.as_deref() == Some(hello.id);
        if let Some(at) = find(self, &|peer| peer.address.is(&address)) {
            if has_id(&self.members[at]) {
                return Some(at);
            }
            self.notice(node, "+sentinel-invalid-addr", at);
            self.members.remove(at).disconnect(node);
        }
        if let Some(at) = find(self, &has_id) {
            let detail = format!("ip {} port {} for {}", hello.host, hello.port, hello.id);
            self.detail(node, Level::Notice, "+sentinel-address-switch", MASTER, &detail);
            self.members[at].disconnect(node);
            (self.members[at].address, node.is_unsaved) = (address, true);
            return Some(at);
        }
        self.add(node, address, Some(hello.id)).inspect(|&at| self.notice(node, "+sentinel", at))
    }
}
