//! One web worker, started through `public/worker.js`.

use std::cell::Cell;
use std::rc::Rc;

use call::{Crash, Message};
use futures::StreamExt;
use futures::channel::mpsc::{UnboundedReceiver, unbounded};
use futures::lock::Mutex;
use lab::host::{File, Worker, async_trait};
use wasm_bindgen::prelude::*;
use web_sys::{BroadcastChannel, ErrorEvent, MessageEvent, WorkerOptions, WorkerType};

/// Chromium lets a busy worker run this long after it was told to end.
const GRACE_MS: f64 = 2100.0;

type Received = Result<Message<JsValue>, Crash>;

pub struct WebWorker {
    worker: web_sys::Worker,
    crashes: BroadcastChannel,
    inbox: Mutex<UnboundedReceiver<Received>>,
    /// Until then, a worker that was ended may still be running.
    quiet_at_ms: Rc<Cell<f64>>,
    _listeners: [Closure<dyn FnMut(MessageEvent)>; 3],
}

impl WebWorker {
    pub fn spawn(role: &str, is_cold: bool, quiet_at_ms: Rc<Cell<f64>>) -> Result<Self, Crash> {
        let not_loaded = |error: JsValue| Crash::NotLoaded(port::describe(&error));
        let channel = format!("crash-{}", js_sys::Math::random());
        let options = WorkerOptions::new();
        options.set_type(WorkerType::Module);
        options.set_name(&format!("{role} {channel}{}", if is_cold { " cold" } else { "" }));
        let worker = web_sys::Worker::new_with_options("worker.js", &options).map_err(not_loaded)?;
        let crashes = BroadcastChannel::new(&channel).map_err(not_loaded)?;
        let (sender, inbox) = unbounded();
        let listener = |read: fn(MessageEvent) -> Received| {
            let sender = sender.clone();
            Closure::<dyn FnMut(MessageEvent)>::new(move |event| _ = sender.unbounded_send(read(event)))
        };
        let on_message = listener(|event| port::unpack(&event.data()));
        let on_crash = listener(|event| {
            Err(serde_json::from_str(&event.data().as_string().unwrap_or_default()).unwrap_or(Crash::OtherVersion))
        });
        let on_error = listener(|event| match event.dyn_ref::<ErrorEvent>() {
            Some(error) => Err(Crash::Trapped(error.message())),
            None => Err(Crash::NotLoaded("worker.js did not come".into())),
        });
        worker.set_onmessage(Some(on_message.as_ref().unchecked_ref()));
        crashes.set_onmessage(Some(on_crash.as_ref().unchecked_ref()));
        worker.set_onerror(Some(on_error.as_ref().unchecked_ref()));
        Ok(Self { worker, crashes, inbox: inbox.into(), quiet_at_ms, _listeners: [on_message, on_crash, on_error] })
    }
}

#[async_trait(?Send)]
impl Worker for WebWorker {
    fn post(&self, Message { id, json, parts }: Message<File>) -> Result<(), Crash> {
        let parts = parts.iter().map(|part| part.content::<JsValue>().clone()).collect();
        let (message, transfer) = port::pack(Message { id, json, parts });
        let posted = self.worker.post_message_with_transfer(&message, &transfer);
        posted.map_err(|error| Crash::Trapped(port::describe(&error)))
    }

    async fn receive(&self) -> Result<Message<File>, Crash> {
        let received = self.inbox.lock().await.next().await.expect("the listeners live as long as the inbox");
        received.map(|Message { id, json, parts }| Message {
            id,
            json,
            parts: parts.into_iter().map(File::new).collect(),
        })
    }

    fn end(&self, is_busy: bool) {
        self.worker.set_onmessage(None);
        self.worker.set_onerror(None);
        self.worker.terminate();
        self.crashes.close();
        if is_busy {
            self.quiet_at_ms.set(port::now() + GRACE_MS);
        }
    }
}
