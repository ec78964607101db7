//! NumPy's `.npz` archives, in which users bring inputs and take outputs away.

use std::error::Error;
use std::io::{Cursor, Read, Write};

use npyz::{NpyHeader, Order, WriterBuilder};
use tensor::{DType, Tensor, Tensors};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use crate::file::limits::{self, OverLimit};

const TYPE_CODES: [(DType, &str); 12] = [
    (DType::F16, "f2"),
    (DType::F32, "f4"),
    (DType::F64, "f8"),
    (DType::I8, "i1"),
    (DType::I16, "i2"),
    (DType::I32, "i4"),
    (DType::I64, "i8"),
    (DType::U8, "u1"),
    (DType::U16, "u2"),
    (DType::U32, "u4"),
    (DType::U64, "u8"),
    (DType::Bool, "b1"),
];

const SAVE: &str = "Save the arrays with `numpy.savez(file, name=array, …)`.";

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum NpzError {
    #[error("It is not an .npz archive ({0}). {SAVE}")]
    NotAnArchive(String),
    #[error("The archive is damaged ({0}). Copy or save it again.")]
    Damaged(String),
    #[error("Array \"{name}\" is damaged or cut off ({cause}). {SAVE}")]
    DamagedArray { name: String, cause: String },
    #[error(
        "Array \"{name}\" has the type {descr}, which is not a plain number. Convert it with `astype` before saving it."
    )]
    NotNumbers { name: String, descr: String },
    #[error("Array \"{name}\" is {limit}. Save a smaller batch, or shorter axes.")]
    TooLarge { name: String, limit: OverLimit },
    #[error("\"{name}\" cannot go in an .npz, since NumPy has no {dtype}. Cast it to a plain number in the model.")]
    NoNumpyType { name: String, dtype: DType },
    #[error("The .npz could not be written ({0}). Try smaller inputs.")]
    NotWritten(String),
}

pub fn read(bytes: &[u8]) -> Result<Tensors, NpzError> {
    let mut archive = ZipArchive::new(Cursor::new(bytes)).map_err(|e| NpzError::NotAnArchive(e.to_string()))?;
    let mut tensors = Tensors::new();
    for index in 0..archive.len() {
        let entry = archive.by_index(index).map_err(|e| NpzError::Damaged(e.to_string()))?;
        let path = String::from_utf8_lossy(entry.name_raw()).into_owned();
        if let Some(name) = path.strip_suffix(".npy").filter(|name| !name.starts_with("__MACOSX/")) {
            tensors.insert(name.into(), read_array(name, entry)?);
        }
    }
    Ok(tensors)
}

fn read_array(name: &str, mut reader: impl Read) -> Result<Tensor, NpzError> {
    let damaged = |error: std::io::Error| NpzError::DamagedArray { name: name.into(), cause: error.to_string() };
    let header = NpyHeader::from_reader(&mut reader).map_err(damaged)?;
    let descr = header.dtype().descr();
    let known = TYPE_CODES.iter().find(|(_, code)| descr.trim_matches('\'').get(1..) == Some(code));
    let &(dtype, _) = known.ok_or_else(|| NpzError::NotNumbers { name: name.into(), descr: descr.clone() })?;
    let bytes = dtype.bytes_for(header.shape().iter().fold(1, |count, &size| count.saturating_mul(size)));
    limits::check_tensor_bytes(bytes).map_err(|limit| NpzError::TooLarge { name: name.into(), limit })?;
    let mut data = vec![0; bytes as usize];
    reader.read_exact(&mut data).map_err(damaged)?;
    let width = dtype.bytes_for(1) as usize;
    if descr.contains('>') {
        data.chunks_exact_mut(width).for_each(<[u8]>::reverse);
    }
    let shape: Vec<usize> = header.shape().iter().map(|&size| size as usize).collect();
    // NumPy saves a transposed array column by column.
    if header.order() == Order::Fortran {
        let stored_at = |mut flat: usize| {
            let axes = shape.iter().zip(header.strides()).rev();
            axes.fold(0, |at, (size, &stride)| {
                let coordinate = flat % size;
                flat /= size;
                at + coordinate * stride as usize
            })
        };
        data = (0..data.len() / width).flat_map(|flat| &data[stored_at(flat) * width..][..width]).copied().collect();
    }
    Ok(Tensor { dtype, shape, data: data.into() })
}

pub fn write(tensors: &Tensors) -> Result<Vec<u8>, NpzError> {
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, tensor) in tensors {
        // NumPy has no bf16.
        let tensor = if tensor.dtype == DType::BF16 { tensor.cast(DType::F32) } else { tensor.clone() };
        let known = TYPE_CODES.iter().find(|(dtype, _)| *dtype == tensor.dtype);
        let (_, code) = known.ok_or_else(|| NpzError::NoNumpyType { name: name.clone(), dtype: tensor.dtype })?;
        write_array(&mut archive, name, &tensor, code).map_err(|e| NpzError::NotWritten(e.to_string()))?;
    }
    archive.finish().map(Cursor::into_inner).map_err(|e| NpzError::NotWritten(e.to_string()))
}

fn write_array(
    archive: &mut ZipWriter<Cursor<Vec<u8>>>,
    name: &str,
    tensor: &Tensor,
    code: &str,
) -> Result<(), Box<dyn Error>> {
    let order = if tensor.dtype.bits() == 8 { '|' } else { '<' };
    let shape: Vec<u64> = tensor.shape.iter().map(|&size| size as u64).collect();
    archive.start_file(
        format!("{name}.npy"),
        SimpleFileOptions::default().compression_method(CompressionMethod::Stored),
    )?;
    let dtype = npyz::DType::Plain(format!("{order}{code}").parse()?);
    npyz::WriteOptions::new_header_only().dtype(dtype).shape(&shape).writer(&mut *archive).write_header_only()?;
    Ok(archive.write_all(&tensor.data)?)
}
