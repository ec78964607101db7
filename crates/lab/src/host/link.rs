//! The lab's end of one worker. Dropping it ends the worker.

use std::cell::{Cell, OnceCell};
use std::rc::Rc;

use call::{Call, Crash, Message};
use contract::protocol::Failure;
use futures::lock::Mutex;

use super::{File, Host, Worker};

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
    pub fn spawn(host: &dyn Host, role: &str, is_cold: bool) -> Result<Self, Crash> {
        let worker = host.spawn(role, is_cold)?;
        Ok(Self { worker, turn: Mutex::new(()), next_id: 0.into(), is_busy: false.into(), crash: OnceCell::new() })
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

/// A link to a worker whose errors are failures. The worker ends with its last clone.
#[derive(Clone)]
pub(crate) struct Client {
    pub link: Rc<Link>,
    crashed: fn(Crash) -> Failure,
}

impl Client {
    pub fn spawn(host: &dyn Host, role: &str, crashed: fn(Crash) -> Failure) -> Result<Self, Failure> {
        Ok(Self { link: Link::spawn(host, role, false).map_err(crashed)?.into(), crashed })
    }

    pub fn has_crashed(&self) -> bool {
        self.link.has_crashed()
    }

    /// With the files that go beside the call, and the one that comes back.
    pub async fn call<C>(&self, call: C, files: Vec<File>) -> Result<(C::Reply, Option<File>), Failure>
    where
        C: Call<Error = Failure>,
    {
        let (reply, file) = self.link.call(call, files).await.map_err(self.crashed)?;
        Ok((reply?, file))
    }

    pub async fn ask<C: Call<Error = Failure>>(&self, call: C) -> Result<C::Reply, Failure> {
        Ok(self.call(call, Vec::new()).await?.0)
    }

    /// For a call whose answer is a file.
    pub async fn file(&self, call: impl Call<Error = Failure>, files: Vec<File>) -> Result<File, Failure> {
        self.call(call, files).await?.1.ok_or((self.crashed)(Crash::OtherVersion))
    }
}
