//! The web worker that turns examples into tensors, and outputs into answers. The browser decodes its images.

use std::cell::Cell;

use call::Reply;
use contract::protocol::evaluator::{EvaluatorRequest, MOST_PIXELS};
use contract::protocol::{Failure, UserError};
use evaluator::{Content, Evaluator, ExampleError, ImageFile, Pixels};
use js_sys::Uint8Array;
use port::worker::{answer, read};
use wasm_bindgen::prelude::*;

#[global_allocator]
static ALLOCATOR: port::crash::ReportingAllocator = port::crash::ReportingAllocator;

#[wasm_bindgen(raw_module = "./images.js")]
extern "C" {
    type Decoded;
    #[wasm_bindgen(catch, js_name = decodeImage)]
    async fn decode_image(file: &Uint8Array, most_pixels: f64) -> Result<JsValue, JsValue>;
    #[wasm_bindgen(method, getter)]
    fn height(this: &Decoded) -> usize;
    #[wasm_bindgen(method, getter)]
    fn width(this: &Decoded) -> usize;
    #[wasm_bindgen(method, getter)]
    fn rgba(this: &Decoded) -> Option<Uint8Array>;
}

#[derive(Debug, thiserror::Error)]
enum PartError {
    #[error("A file could not be read ({0}). If it was changed or moved, choose it again.")]
    Unreadable(String),
    #[error("This browser cannot decode it as an image. If it is whole, convert it to PNG or JPEG.")]
    NoImage,
    #[error(transparent)]
    Header(#[from] ExampleError),
}

impl UserError for PartError {}

#[wasm_bindgen]
pub async fn handle(message: JsValue) {
    thread_local!(static EVALUATOR: Cell<Evaluator> = Cell::default());
    answer(message, async |request: EvaluatorRequest, parts| {
        let mut evaluator = EVALUATOR.take();
        let are_images = matches!(request, EvaluatorRequest::LoadExample(_)) && evaluator.takes_images();
        let answer = match contents(&parts, are_images).await {
            Ok(contents) => request.answer(&mut evaluator, contents).await,
            Err(error) => call::encode(Err::<Reply<()>, _>(Failure::refused(error))),
        };
        EVALUATOR.set(evaluator);
        answer
    })
    .await;
}

async fn contents(parts: &[JsValue], are_images: bool) -> Result<Vec<Content>, PartError> {
    let mut contents = Vec::new();
    for part in parts {
        let bytes = read(part).await.map_err(|error| PartError::Unreadable(port::describe(&error)))?;
        contents.push(if are_images {
            Content::Image(pixels(&ImageFile::read(bytes)?).await?)
        } else {
            Content::Bytes(bytes)
        });
    }
    Ok(contents)
}

async fn pixels(file: &ImageFile) -> Result<Pixels, PartError> {
    let decoded = decode_image(&Uint8Array::from(&file.bytes[..]), MOST_PIXELS as f64).await;
    let image: Decoded = decoded.map_err(|_| PartError::NoImage)?.unchecked_into();
    let sides = [image.height(), image.width()];
    ImageFile::admit(sides)?;
    Ok(file.upright(sides, image.rgba().ok_or(PartError::NoImage)?.to_vec()))
}

fn main() {}
