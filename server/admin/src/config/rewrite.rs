//! `CONFIG REWRITE`. It holds all shards, so two never write the file at once.

use std::io;
use std::path::{Path, PathBuf};

use rondo_config::Files;
use rondo_shard::shared::Platform;

use crate::prelude::*;

pub fn rewrite(cx: &mut AllShards, _: &mut Args, reply: &mut Reply) -> Result<()> {
    let (platform, config) = (&*cx.server.platform, cx.config());
    let path = config.file.as_deref().ok_or(AdminError::NoConfigFile)?;
    let content = match platform.read_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        content => content.map_err(failure)?,
    };
    let content = config.rewritten(path, &content, &Included(platform)).map_err(failure)?;
    platform.replace_file(path, &content).map_err(failure)?;
    log::info!("CONFIG REWRITE executed with success.");
    reply.ok();
    Ok(())
}

fn failure(cause: impl std::error::Error) -> AdminError {
    log::warn!("CONFIG REWRITE failed: {cause}");
    AdminError::Rewrite(cause.to_string().into())
}

struct Included<'a>(&'a dyn Platform);

impl Files for Included<'_> {
    fn read_matching(&self, pattern: &Path) -> io::Result<Vec<(PathBuf, Vec<u8>)>> {
        self.0.read_included(pattern)
    }
}
