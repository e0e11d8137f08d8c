//! A disk in memory that fills up, fails, stalls and loses power, as a seed says.

use std::any::Any;
use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};

use rondo_persist::disk::{Disk, File};

#[derive(Clone, Default)]
struct Inode {
    bytes: Vec<u8>,
    /// How many of them a loss of power leaves for certain.
    synced_len: usize,
    /// What a failed sync has dropped, as Linux does: no later sync brings it back.
    lost: Vec<Range<usize>>,
}

type Names = BTreeMap<PathBuf, usize>;

#[derive(Clone, Copy, Default)]
pub struct Faults {
    pub is_full: bool,
    pub fails_syncs: bool,
    pub stalls_syncs: bool,
    pub stalls_writes: bool,
    pub stalls_reads: bool,
}

#[derive(Default)]
struct State {
    rng: fastrand::Rng,
    inodes: Vec<Inode>,
    /// For each directory, its entries at its last sync and after each change since.
    dirs: BTreeMap<PathBuf, Vec<Names>>,
    faults: Faults,
    /// The changes left until the power goes.
    changes_left: Option<usize>,
    at_power_loss: Option<MemoryDisk>,
}

#[derive(Clone)]
pub struct MemoryDisk(Arc<(Mutex<State>, Condvar)>);

impl MemoryDisk {
    pub fn new(seed: u64) -> MemoryDisk {
        MemoryDisk::of(State { rng: fastrand::Rng::with_seed(seed), ..State::default() })
    }

    pub fn set_faults(&self, faults: Faults) {
        self.state().faults = faults;
        self.0.1.notify_all();
    }

    pub fn lose_power_after(&self, change_count: usize) {
        self.state().changes_left = Some(change_count);
    }

    /// What was left when the power went, once it has. This disk works on regardless.
    pub fn at_power_loss(&self) -> Option<MemoryDisk> {
        self.state().at_power_loss.clone()
    }

    /// What would be left if the power went now.
    pub fn after_power_loss(&self) -> MemoryDisk {
        self.state().lose_power()
    }

    /// What would be left if the power went now and everything unsynced were lost.
    pub fn only_synced(&self) -> MemoryDisk {
        self.state().keep(|_, range| range.start)
    }

    /// Whether a failed sync has left a hole in any file, which a loss of power would show.
    pub fn has_holes(&self) -> bool {
        self.state().inodes.iter().any(|inode| !inode.lost.is_empty())
    }

    fn of(state: State) -> MemoryDisk {
        MemoryDisk(Arc::new((Mutex::new(state), Condvar::new())))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.0.lock().unwrap()
    }

    fn state_after(&self, stalls: fn(Faults) -> bool) -> MutexGuard<'_, State> {
        self.0.1.wait_while(self.state(), |state| stalls(state.faults)).unwrap()
    }

    fn file(&self, inode: usize) -> Arc<dyn File> {
        Arc::new(MemoryFile { disk: self.clone(), inode })
    }
}

impl State {
    fn lose_power(&mut self) -> MemoryDisk {
        self.keep(|rng, range| rng.usize(range))
    }

    /// `pick` says how far each file and directory has got.
    fn keep(&mut self, pick: fn(&mut fastrand::Rng, Range<usize>) -> usize) -> MemoryDisk {
        let rng = &mut self.rng;
        let inodes = Vec::from_iter(self.inodes.iter().cloned().map(|mut inode| {
            let (len, kept) = (inode.bytes.len(), inode.synced_len..inode.bytes.len() + 1);
            inode.lost.into_iter().for_each(|range| inode.bytes[range].fill(0));
            inode.bytes.truncate(pick(rng, kept));
            // Some file systems record a new size ahead of the bytes.
            if rng.bool() {
                inode.bytes.resize(len, 0);
            }
            Inode { synced_len: inode.bytes.len(), bytes: inode.bytes, lost: Vec::new() }
        }));
        let dirs = self.dirs.iter().map(|(dir, versions)| {
            (dir.clone(), vec![versions[pick(rng, 0..versions.len())].clone()])
        });
        let dirs = dirs.collect();
        MemoryDisk::of(State { rng: rng.fork(), inodes, dirs, ..State::default() })
    }

    fn count_change(&mut self) {
        if self.changes_left == Some(0) {
            self.at_power_loss = Some(self.lose_power());
        }
        self.changes_left = self.changes_left.and_then(|left| left.checked_sub(1));
    }

    fn versions(&mut self, dir: &Path) -> &mut Vec<Names> {
        self.dirs.entry(dir.to_owned()).or_insert_with(|| vec![Names::new()])
    }

    fn find(&mut self, path: &Path) -> io::Result<usize> {
        let names = self.versions(path.parent().unwrap()).last().unwrap();
        names.get(path).copied().ok_or(ErrorKind::NotFound.into())
    }

    fn change_dir_of(&mut self, path: &Path, change: impl FnOnce(&mut Names)) {
        self.count_change();
        let versions = self.versions(path.parent().unwrap());
        let mut names = versions.last().unwrap().clone();
        change(&mut names);
        versions.push(names);
    }

    fn check_sync(&mut self) -> io::Result<()> {
        self.count_change();
        if self.faults.fails_syncs { Err(io::Error::other("the sync failed")) } else { Ok(()) }
    }
}

impl Disk for MemoryDisk {
    fn open(&self, path: &Path, _: bool) -> io::Result<Arc<dyn File>> {
        Ok(self.file(self.state().find(path)?))
    }

    fn create(&self, path: &Path) -> io::Result<Arc<dyn File>> {
        let mut state = self.state();
        let inode = state.inodes.len();
        state.inodes.push(Inode::default());
        state.change_dir_of(path, |names| _ = names.insert(path.to_owned(), inode));
        Ok(self.file(inode))
    }

    fn exists(&self, path: &Path) -> io::Result<bool> {
        Ok(self.state().find(path).is_ok())
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        assert_eq!(from.parent(), to.parent());
        let mut state = self.state();
        let inode = state.find(from)?;
        state.change_dir_of(to, |names| {
            names.remove(from);
            names.insert(to.to_owned(), inode);
        });
        Ok(())
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        let mut state = self.state();
        state.find(path)?;
        state.change_dir_of(path, |names| _ = names.remove(path));
        Ok(())
    }

    fn create_dir(&self, path: &Path) -> io::Result<()> {
        self.state().versions(path);
        Ok(())
    }

    fn sync_dir(&self, path: &Path) -> io::Result<()> {
        let mut state = self.state();
        state.check_sync()?;
        let versions = state.versions(path);
        versions.drain(..versions.len() - 1);
        Ok(())
    }

    /// The lock is always free, since only one server uses this disk at a time.
    fn lock_name(&self, _: &Path, _: &Path) -> io::Result<Option<Box<dyn Any + Send>>> {
        Ok(Some(Box::new(())))
    }
}

struct MemoryFile {
    disk: MemoryDisk,
    inode: usize,
}

impl File for MemoryFile {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let state = self.disk.state_after(|faults| faults.stalls_reads);
        let mut rest = state.inodes[self.inode].bytes.get(offset as usize..).unwrap_or_default();
        io::Read::read(&mut rest, buffer)
    }

    /// Half of all writes are short. A full disk still takes the rest of a block.
    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<usize> {
        const BLOCK_BYTES: usize = 16;
        let (mut state, start) =
            (self.disk.state_after(|faults| faults.stalls_writes), offset as usize);
        state.count_change();
        let mut len = if state.rng.bool() { bytes.len() } else { state.rng.usize(1..=bytes.len()) };
        if state.faults.is_full {
            len = len.min(start.next_multiple_of(BLOCK_BYTES) - start);
        }
        let held = &mut state.inodes[self.inode].bytes;
        held.resize(held.len().max(start + len), 0);
        held[start..start + len].copy_from_slice(&bytes[..len]);
        if len == 0 { Err(ErrorKind::StorageFull.into()) } else { Ok(len) }
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.disk.state().inodes[self.inode].bytes.len() as u64)
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        let inode = &mut self.disk.state().inodes[self.inode];
        inode.bytes.truncate(size as usize);
        inode.synced_len = inode.synced_len.min(size as usize);
        Ok(())
    }

    /// A sync covers only what was written before it began.
    fn sync(&self) -> io::Result<()> {
        let len = self.size()? as usize;
        std::thread::yield_now();
        let mut state = self.disk.state_after(|faults| faults.stalls_syncs);
        let outcome = state.check_sync();
        let inode = &mut state.inodes[self.inode];
        let len = len.min(inode.bytes.len()).max(inode.synced_len);
        match outcome {
            Ok(()) => inode.synced_len = len,
            Err(_) => inode.lost.push(inode.synced_len..len),
        }
        outcome
    }
}
