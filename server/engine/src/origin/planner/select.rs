//! Carries a batch on past `SELECT`, whose outcome follows from the round's settings alone.

use super::Planner;
use crate::prelude::*;
use crate::round::{Action, PlannedCall};

/// The database that `SELECT` chooses with these arguments.
pub fn database_to_select(settings: &Settings, args: &mut Args) -> Result<usize> {
    let index = args.integer_between(i32::MIN.into(), i32::MAX.into())?;
    if index != 0 {
        settings.forbid_in_cluster(ClusterError::NotAllowed("SELECT"))?;
    }
    let db = usize::try_from(index).ok().filter(|db| *db < settings.config.databases);
    db.ok_or(Error::NoSuchDatabase)
}

impl Planner<'_> {
    /// Adds an admitted call if it is a `SELECT` that will succeed, and returns whether it was.
    /// The later steps get a caller with the new database.
    pub fn plan_select(&mut self, call: &PlannedCall) -> bool {
        if call.command.name != "select" {
            return false;
        }
        let arguments = self.round.requests.slice(call.request.start + 1..call.request.end);
        let args = &mut Args::new(call.command, arguments);
        let Ok(db) = database_to_select(self.admission.settings, args) else { return false };
        // The handler writes to the connection, so one shard has to keep all of these in order.
        self.push_to(self.home, Action::Run(call.clone()));
        let old_db = self.batch.selected_db.replace(db).unwrap_or(self.caller.db);
        if db != old_db {
            self.round.callers.push(Caller { db: old_db, ..self.caller.clone() });
        }
        true
    }
}
