//! ONNX Runtime inside the builder, for what rten cannot run or cannot be trusted with. It is loaded on first use.

use async_trait::async_trait;
use contract::settings::EngineKind;
use model::graph::Model;
use model::rewrite::PassLog;
use model::trace::FallbackEngine;
use model::{export, file, output_shapes};
use runner::calls::Start;
use runner::{Backend, DATA_LOCATION, Engine, EngineError, EngineFile, LoadOptions, Optimizer};
use tensor::Tensors;

/// Holds what makes the backend, whose library stays loaded from one to the next.
pub struct FallbackBackend<B>(pub fn() -> B);

#[async_trait(?Send)]
impl<B: Backend> FallbackEngine for FallbackBackend<B> {
    async fn run(&self, model: &Model, feeds: &Tensors) -> Result<Tensors, EngineError> {
        let mut model = model.clone();
        if let Some(newest) = EngineKind::unlowered().row().newest_opset {
            let converted = export::bring_down(&mut model, newest, &mut PassLog::default());
            converted.map_err(|obstacle| EngineError::Load(obstacle.to_string()))?;
        }
        match run_once(&mut self.0(), &model, feeds).await {
            Err(error) if error.is_about_declared_shapes() => {
                let unknown = output_shapes::wrong(&model, None);
                output_shapes::correct(&mut model, &unknown);
                run_once(&mut self.0(), &model, feeds).await
            }
            ran => ran,
        }
    }
}

async fn run_once(backend: &mut impl Backend, model: &Model, feeds: &Tensors) -> Result<Tensors, EngineError> {
    backend.start(&Start { threads: 1, ..Start::default() }).await?;
    // Inside the file, the weights would be held twice.
    let (file, data) = file::encode_with_data(model, &[], DATA_LOCATION);
    let options = LoadOptions { optimizer: Optimizer::Off, ..LoadOptions::default() };
    let data = (!data.is_empty()).then(|| EngineFile::join(&data));
    let mut engine = backend.load(EngineFile::join(&file), data, &options).await?;
    feeds.iter().try_for_each(|(input, tensor)| engine.feed(input, tensor))?;
    engine.fetch(None)?;
    engine.run().await?;
    let mut outputs = Tensors::new();
    for output in engine.outputs() {
        outputs.insert(output.clone(), engine.read(&output).await?);
    }
    Ok(outputs)
}
