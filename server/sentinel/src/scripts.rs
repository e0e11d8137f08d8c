//! The queue of notification and reconfiguration scripts.

use crate::host::{Level, ScriptExit};
use crate::local::LocalSentinel;
use crate::timing::Period;

const MOST_QUEUED: usize = 256;
const MOST_RUNNING: usize = 16;
const MOST_ATTEMPTS: u32 = 10;
/// What Redis reports for a script that could not be executed.
const NOT_STARTED: ScriptExit = ScriptExit { signal: 0, status: 2 };

pub struct ScriptJob {
    pub words: Vec<String>,
    pub process: Option<i32>,
    /// When it started, or when it may.
    pub start_ms: u64,
    pub attempts: u32,
}

impl LocalSentinel {
    /// Does nothing if `path` is empty. A full queue loses its oldest waiting job.
    pub fn schedule_script(&mut self, path: &str, arguments: &[&str]) {
        if path.is_empty() {
            return;
        }
        let words = [path].iter().chain(arguments).map(ToString::to_string).collect();
        self.scripts.push(ScriptJob { words, process: None, start_ms: self.now_ms, attempts: 0 });
        if self.scripts.len() > MOST_QUEUED
            && let Some(oldest) = self.scripts.iter().position(|job| job.process.is_none())
        {
            self.scripts.remove(oldest);
        }
    }

    pub fn running_script_count(&self) -> usize {
        self.scripts.iter().filter(|job| job.process.is_some()).count()
    }

    pub fn run_scripts(&mut self) {
        let mut room = MOST_RUNNING - self.running_script_count();
        let mut jobs = std::mem::take(&mut self.scripts);
        jobs.retain_mut(|job| {
            let exit = match job.process {
                Some(process) => self.watch_script(job, process),
                None if room > 0 && job.start_ms <= self.now_ms => {
                    room -= 1;
                    (job.start_ms, job.attempts) = (self.now_ms, job.attempts + 1);
                    job.process = self.host.start_script(&job.words).ok();
                    job.process.is_none().then_some(NOT_STARTED)
                }
                None => None,
            };
            exit.is_none_or(|exit| self.retry_script(job, exit))
        });
        self.scripts = jobs;
    }

    fn watch_script(&mut self, job: &ScriptJob, process: i32) -> Option<ScriptExit> {
        let exit = self.host.reap_script(process);
        if exit.is_none() && self.since(job.start_ms) > self.period_ms(Period::ScriptRun) {
            self.emit(Level::Warning, "-script-timeout", &format!("{} {process}", job.words[0]));
            self.host.kill_script(process);
        }
        exit
    }

    /// Returns whether the job stays in the queue. A signal or status 1 asks for another attempt.
    fn retry_script(&mut self, job: &mut ScriptJob, exit: ScriptExit) -> bool {
        let retries = (exit.signal != 0 || exit.status == 1) && job.attempts < MOST_ATTEMPTS;
        if retries {
            job.process = None;
            job.start_ms =
                self.now_ms + (self.period_ms(Period::ScriptRetry) << (job.attempts - 1));
        } else if exit != ScriptExit::default() {
            let text = format!("{} {} {}", job.words[0], exit.signal, exit.status);
            self.emit(Level::Warning, "-script-error", &text);
        }
        retries
    }
}
