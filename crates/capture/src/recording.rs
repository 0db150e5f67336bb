//! Writes a recording.

use anyhow::{Context, Result};
use tensor_trace_format::recording::{self, Pass, Router};

use crate::log::Log;
use crate::model::Model;

pub struct Recording {
    log: Log,
    routers: Option<Vec<Router>>,
}

impl Recording {
    pub fn start(log: Log, model: &Model) -> Result<Self> {
        let mut started = Self { log, routers: None };
        started.append(&recording::start(model.shards())).map(|()| started)
    }

    pub fn add(&mut self, mut pass: Pass) -> Result<()> {
        match pass.routers == self.routers {
            true => pass.routers = None,
            false => self.routers.clone_from(&pass.routers),
        }
        self.append(&recording::encoded(&pass))
    }

    fn append(&mut self, piece: &[u8]) -> Result<()> {
        self.log.append(piece).with_context(|| format!("can't write {}", self.log.path().display()))
    }
}
