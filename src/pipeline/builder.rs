//! The builder worker, as the page sees it.

use contract::protocol::{BuilderRequest, Failure, Opened, Request};
use serde::de::DeserializeOwned;
use wasm_bindgen::JsValue;
use web_sys::Blob;

use crate::link::Link;

pub struct Builder(Link);

impl Builder {
    pub fn spawn() -> Result<Self, Failure> {
        Link::spawn("single").map(Self)
    }

    /// [`BuilderRequest`] says what each request takes and gives.
    pub async fn call<R: DeserializeOwned>(
        &self,
        request: BuilderRequest,
        parts: &[JsValue],
    ) -> Result<(R, Vec<JsValue>), Failure> {
        self.0.call(Request::Builder(request), parts).await
    }

    pub async fn ask<R: DeserializeOwned>(&self, request: BuilderRequest, parts: &[JsValue]) -> Result<R, Failure> {
        Ok(self.call(request, parts).await?.0)
    }

    /// Returns the locations of the model's external data, relative to its folder.
    pub async fn parse(&self, model: &Blob) -> Result<Vec<String>, Failure> {
        self.ask(BuilderRequest::Parse, &[model.into()]).await
    }

    /// `data` holds a file for each location that [`Builder::parse`] gave.
    pub async fn open(&self, data: &[Blob]) -> Result<Opened, Failure> {
        self.ask(BuilderRequest::Open, &data.iter().map(Into::into).collect::<Vec<_>>()).await
    }
}
