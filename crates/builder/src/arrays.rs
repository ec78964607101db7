//! Reads the files in which users bring tensors.

use bytes::Bytes;
use contract::format::file_name;
use contract::protocol::evaluator::LARGEST_TENSOR_FILE_BYTES;
use contract::protocol::{Failure, UserError};
use model::npz::{self, NpzError};
use tensor::Tensors;

#[derive(Debug, thiserror::Error)]
enum ArraysError {
    #[error("The .npz cannot be used. {0}")]
    Npz(NpzError),
    #[error("{0} is not a whole ONNX tensor. Save it again with `onnx.save_tensor`.")]
    Proto(String),
}

impl UserError for ArraysError {}

pub fn read_npz(npz: &[u8]) -> Result<Tensors, Failure> {
    npz::admit(npz, LARGEST_TENSOR_FILE_BYTES)
        .and_then(|()| npz::read(npz))
        .map_err(ArraysError::Npz)
        .map_err(Failure::refused)
}

/// An array with no name of its own gets that of its file.
pub fn read(paths: &[String], files: Vec<Bytes>) -> Result<Tensors, Failure> {
    let mut arrays = Tensors::new();
    for (path, bytes) in paths.iter().zip(files) {
        let (stem, ending) = file_name(path).rsplit_once('.').unwrap_or_default();
        match ending.to_lowercase().as_str() {
            "npy" => _ = arrays.insert(stem.into(), npz::read_array(stem, &bytes[..]).map_err(Failure::refused)?),
            "pb" => {
                let unread = || Failure::refused(ArraysError::Proto(file_name(path).into()));
                let (name, array) = model::file::read_tensor(bytes).ok_or_else(unread)?;
                arrays.insert(if name.is_empty() { stem.into() } else { name }, array);
            }
            _ => arrays.extend(read_npz(&bytes)?),
        }
    }
    Ok(arrays)
}
