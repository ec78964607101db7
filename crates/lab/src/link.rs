//! The lab's end of one worker. Dropping it ends the worker.

use std::cell::{Cell, OnceCell};

use call::{Call, Crash, Message};
use futures::lock::Mutex;

use crate::host::{File, Host, Worker};

pub(crate) struct Link {
    worker: Box<dyn Worker>,
    /// Held from a request to its answer.
    turn: Mutex<()>,
    next_id: Cell<u32>,
    /// Whether a call has had no answer yet, even if no one waits for it any more.
    is_busy: Cell<bool>,
    crash: OnceCell<Crash>,
}

/// The worker's own reply or error, with the file that came beside it.
pub(crate) type Answer<C> = (Result<<C as Call>::Reply, <C as Call>::Error>, Option<File>);

impl Link {
    pub fn spawn(host: &dyn Host, role: &str) -> Result<Self, Crash> {
        let (turn, next_id, is_busy, crash) = Default::default();
        Ok(Self { worker: host.spawn(role)?, turn, next_id, is_busy, crash })
    }

    pub fn has_crashed(&self) -> bool {
        self.crash.get().is_some()
    }

    pub async fn call<C: Call>(&self, call: C, parts: Vec<File>) -> Result<Answer<C>, Crash> {
        let Message { json, mut parts, .. } = self.exchange(encode(call), parts).await?;
        Ok((serde_json::from_str(&json).map_err(|_| Crash::OtherVersion)?, parts.pop()))
    }

    /// Sends a request whose answer is not needed.
    pub fn tell(&self, call: impl Call) {
        _ = self.post(encode(call), Vec::new());
    }

    async fn exchange(&self, json: String, parts: Vec<File>) -> Result<Message<File>, Crash> {
        let _turn = self.turn.lock().await;
        let id = self.post(json, parts)?;
        self.is_busy.set(true);
        let answer = loop {
            match self.worker.receive().await {
                // To a request that was only told, or whose call was dropped.
                Ok(earlier) if earlier.id != id => {}
                answer => break answer,
            }
        };
        self.is_busy.set(false);
        answer.map_err(|crash| self.crash.get_or_init(|| crash).clone())
    }

    fn post(&self, json: String, parts: Vec<File>) -> Result<u32, Crash> {
        self.crash.get().cloned().map_or(Ok(()), Err)?;
        let id = self.next_id.replace(self.next_id.get() + 1);
        self.worker.post(Message { id, json, parts }).map(|()| id)
    }
}

fn encode<C: Call>(call: C) -> String {
    serde_json::to_string(&C::Request::from(call)).expect("a request is plain data")
}

impl Drop for Link {
    fn drop(&mut self) {
        self.worker.end(self.is_busy.get());
    }
}
