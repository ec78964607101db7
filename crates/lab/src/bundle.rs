//! A build and its companions as one archive, laid out as Transformers.js reads a model.

use contract::building::Pack;
use contract::companions::Kind;
use contract::failure::Failure;

use crate::builder::Builder;
use crate::host::File;
use crate::{Lab, Model};

impl Lab {
    /// `path` is the build's place in `folder`.
    pub async fn bundle(&self, model: &Model, folder: &str, path: &str, build: &File) -> Result<Option<File>, Failure> {
        let (mut paths, mut files) = (vec![format!("{folder}/{path}")], vec![build.clone()]);
        for companion in &model.companions {
            let path = Kind::usual_name(&companion.path).map(|name| format!("{folder}/{name}"));
            if let Some(path) = path.filter(|path| !paths.contains(path)) {
                paths.push(path);
                files.push(companion.file.clone());
            }
        }
        Ok(Builder::spawn(&*self.host)?.call(Pack(paths), files).await?.1)
    }
}

impl Model {
    /// Transformers.js cannot do without one.
    pub fn has_config(&self) -> bool {
        self.companions.iter().any(|file| Kind::of(&file.path) == Some(Kind::Config))
    }
}
