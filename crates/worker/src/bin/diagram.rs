//! The web worker that lays a model's graph out.

use std::cell::Cell;

use contract::protocol::diagram::DiagramRequest;
use diagram::Diagram;
use port::worker::{answer, read};
use wasm_bindgen::prelude::*;

#[global_allocator]
static ALLOCATOR: port::crash::ReportingAllocator = port::crash::ReportingAllocator;

#[wasm_bindgen]
pub async fn handle(message: JsValue) {
    thread_local!(static DIAGRAM: Cell<Diagram> = Cell::default());
    answer(message, async |request: DiagramRequest, parts| {
        let mut contents = Vec::new();
        for part in &parts {
            contents.extend(read(part).await);
        }
        let mut diagram = DIAGRAM.take();
        let answer = request.answer(&mut diagram, contents).await;
        DIAGRAM.set(diagram);
        answer
    })
    .await;
}

fn main() {}
