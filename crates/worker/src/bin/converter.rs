//! The web worker that converts a checkpoint to ONNX.

#[path = "../reading.rs"]
mod reading;

use std::cell::Cell;

use call::Reply;
use checkpoint::Converter;
use contract::protocol::converter::ConverterRequest;
use port::worker::answer;
use wasm_bindgen::prelude::*;

#[global_allocator]
static ALLOCATOR: port::crash::ReportingAllocator = port::crash::ReportingAllocator;

#[wasm_bindgen]
pub async fn handle(message: JsValue) {
    thread_local!(static CONVERTER: Cell<Converter> = Cell::default());
    answer(message, async |request: ConverterRequest, parts| {
        let mut contents = Vec::new();
        for part in &parts {
            match reading::read(part).await {
                Ok(bytes) => contents.push(bytes),
                Err(failure) => return call::encode(Err::<Reply<()>, _>(failure)),
            }
        }
        let mut converter = CONVERTER.take();
        let answer = request.answer(&mut converter, contents).await;
        CONVERTER.set(converter);
        answer
    })
    .await;
}

fn main() {}
