//! Tells the page why a worker is about to die. It uses a broadcast channel, because a pool thread's parent is blocked
//! waiting for it, and would never pass a message on.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::OnceLock;

use call::Crash;
use wasm_bindgen::prelude::*;

/// [`Crash::OutOfMemory`] as JSON, which could not be made when it is needed.
const OUT_OF_MEMORY: &str = "\"OutOfMemory\"";

static CHANNEL: OnceLock<String> = OnceLock::new();

#[wasm_bindgen]
extern "C" {
    type BroadcastChannel;
    #[wasm_bindgen(constructor)]
    fn new(name: &str) -> BroadcastChannel;
    #[wasm_bindgen(method, js_name = postMessage)]
    fn post_message(this: &BroadcastChannel, message: &str);
}

/// Called by `worker.js`, with the channel on which the page listens for this worker.
#[wasm_bindgen(js_name = reportCrashesTo)]
pub fn report_crashes_to(channel: String) {
    CHANNEL.get_or_init(|| channel);
    std::panic::set_hook(Box::new(|panic| report(&Crash::Trapped(panic.payload_as_str().unwrap_or("panic").into()))));
}

pub(crate) fn report(crash: &Crash) {
    send(&serde_json::to_string(crash).unwrap_or_default());
}

fn send(json: &str) {
    if let Some(channel) = CHANNEL.get() {
        BroadcastChannel::new(channel).post_message(json);
    }
}

/// The system allocator, but for a word to the page when it fails. Rust would abort with no message.
pub struct ReportingAllocator;

fn reported(allocation: *mut u8) -> *mut u8 {
    if allocation.is_null() {
        send(OUT_OF_MEMORY);
    }
    allocation
}

// SAFETY: every call goes to `System` unchanged, and `send` allocates nothing in wasm memory.
unsafe impl GlobalAlloc for ReportingAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        reported(unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        reported(unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, old: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        reported(unsafe { System.realloc(old, layout, size) })
    }

    unsafe fn dealloc(&self, old: *mut u8, layout: Layout) {
        unsafe { System.dealloc(old, layout) }
    }
}
