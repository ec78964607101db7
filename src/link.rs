//! The page's end of one worker. Dropping it ends the worker, which is the only way to free wasm memory.

use std::cell::Cell;

use contract::protocol::{Failure, FailureKind, Request};
use futures::StreamExt;
use futures::channel::mpsc::{UnboundedReceiver, unbounded};
use futures::lock::Mutex;
use port::Answer;
use serde::de::DeserializeOwned;
use wasm_bindgen::prelude::*;
use web_sys::{BroadcastChannel, MessageEvent, Worker, WorkerOptions, WorkerType};

/// Chromium lets a busy worker run this long after it was told to end.
const GRACE_MS: f64 = 2100.0;

thread_local!(static QUIET_AT: Cell<f64> = const { Cell::new(0.0) });

/// Waits until no cancelled worker can still be using a core.
pub async fn quiet() {
    let wait = QUIET_AT.get() - port::now();
    if wait > 0.0 {
        gloo_timers::future::TimeoutFuture::new(wait as u32).await;
    }
}

pub struct Link {
    worker: Worker,
    crashes: BroadcastChannel,
    /// A message, or the cause of a crash.
    inbox: Mutex<UnboundedReceiver<Result<JsValue, String>>>,
    busy: Cell<bool>,
    crashed: Cell<bool>,
    _listeners: [Closure<dyn FnMut(MessageEvent)>; 3],
}

fn crashed(cause: &str) -> Failure {
    let message = if cause == port::crash::OUT_OF_MEMORY {
        "The worker ran out of memory: WebAssembly can use 4 GiB at most. Lower the batch or the axes, or use a smaller build.".into()
    } else {
        format!(
            "The worker crashed ({cause}). The next run gets a new one; if it crashes again, try other sizes or another runtime."
        )
    };
    Failure::new(FailureKind::Crashed, message)
}

impl Link {
    /// `role` is one of those in `public/worker.js`.
    pub fn spawn(role: &str) -> Result<Self, Failure> {
        let unavailable = |error: JsValue| crashed(&port::describe(&error));
        let channel = format!("crash-{}", js_sys::Math::random());
        let options = WorkerOptions::new();
        options.set_type(WorkerType::Module);
        options.set_name(&format!("{role} {channel}"));
        let worker = Worker::new_with_options("worker.js", &options).map_err(unavailable)?;
        let crashes = BroadcastChannel::new(&channel).map_err(unavailable)?;
        let (sender, inbox) = unbounded();
        let listener = |read: fn(MessageEvent) -> Result<JsValue, String>| {
            let sender = sender.clone();
            Closure::<dyn FnMut(MessageEvent)>::new(move |event| _ = sender.unbounded_send(read(event)))
        };
        let on_message = listener(|event| Ok(event.data()));
        let on_crash = listener(|event| Err(event.data().as_string().unwrap_or_default()));
        let on_error = listener(|event| {
            Err(event
                .dyn_ref::<web_sys::ErrorEvent>()
                .map_or("its script could not be loaded".into(), |error| error.message()))
        });
        worker.set_onmessage(Some(on_message.as_ref().unchecked_ref()));
        crashes.set_onmessage(Some(on_crash.as_ref().unchecked_ref()));
        worker.set_onerror(Some(on_error.as_ref().unchecked_ref()));
        let (busy, crashed) = Default::default();
        Ok(Self {
            worker,
            crashes,
            inbox: Mutex::new(inbox),
            busy,
            crashed,
            _listeners: [on_message, on_crash, on_error],
        })
    }

    /// Sends a request with its parts, and returns the reply with its own.
    pub async fn call<R: DeserializeOwned>(
        &self,
        request: Request,
        parts: &[JsValue],
    ) -> Result<(R, Vec<JsValue>), Failure> {
        let (json, parts) = self.exchange(&request, parts).await?;
        Ok((serde_json::from_str(&json).map_err(|error| crashed(&error.to_string()))?, parts))
    }

    async fn exchange(&self, request: &Request, parts: &[JsValue]) -> port::Reply {
        let mut inbox = self.inbox.lock().await;
        if self.crashed.get() {
            return Err(crashed("during an earlier step"));
        }
        let (message, transfer) = port::pack(request, parts);
        self.worker
            .post_message_with_transfer(&message, &transfer)
            .map_err(|error| crashed(&port::describe(&error)))?;
        self.busy.set(true);
        let message = inbox.next().await.unwrap_or(Err(String::new()));
        self.busy.set(false);
        self.crashed.set(message.is_err());
        match port::unpack(&message.map_err(|cause| crashed(&cause))?)? {
            (Answer::Done(json), parts) => Ok((json, parts)),
            (Answer::Failed(failure), _) => Err(failure),
        }
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.worker.set_onmessage(None);
        self.worker.set_onerror(None);
        self.worker.terminate();
        self.crashes.close();
        if self.busy.get() {
            QUIET_AT.set(port::now() + GRACE_MS);
        }
    }
}
