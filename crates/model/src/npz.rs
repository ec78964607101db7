//! NumPy's `.npz` archives, in which users bring inputs and take outputs away.

use std::error::Error;
use std::io::{Cursor, Read, Write};
use std::num::NonZeroU32;

use bytes::Bytes;
use contract::format;
use contract::protocol::UserError;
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

/// NumPy's strings are UTF-32, padded with zeros to one length.
const CHAR_BYTES: usize = 4;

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
        "Array \"{name}\" has the type {descr}, which is neither a plain number nor `str`. Convert it with `astype` before saving it."
    )]
    NotNumbers { name: String, descr: String },
    #[error("Array \"{name}\" is {limit}. Save a smaller batch, or shorter axes.")]
    TooLarge { name: String, limit: OverLimit },
    #[error("It unpacks to {}, and the most is {}. Save fewer rows, or several smaller files.", format::bytes(*.0), format::bytes(*.1))]
    LargeArchive(u64, u64),
    #[error("\"{name}\" cannot go in an .npz, since NumPy has no {dtype}. Cast it to a plain number in the model.")]
    NoNumpyType { name: String, dtype: DType },
    #[error("The .npz could not be written ({0}). Try smaller inputs.")]
    NotWritten(String),
}

impl UserError for NpzError {}

/// Refuses an archive by the sizes in its directory, before anything is unpacked.
pub fn admit(bytes: &[u8], most_bytes: u64) -> Result<(), NpzError> {
    let mut archive = open(bytes)?;
    let sizes = (0..archive.len()).filter_map(|index| Some(archive.by_index_raw(index).ok()?.size()));
    let unpacked = sizes.fold(0, u64::saturating_add);
    (unpacked <= most_bytes).then_some(()).ok_or(NpzError::LargeArchive(unpacked, most_bytes))
}

fn open(bytes: &[u8]) -> Result<ZipArchive<Cursor<&[u8]>>, NpzError> {
    ZipArchive::new(Cursor::new(bytes)).map_err(|e| NpzError::NotAnArchive(e.to_string()))
}

/// A name that would lead out of the folder that the archive is unpacked in has its slashes percent-encoded.
fn entry_name(name: &str) -> String {
    let has_drive = name.get(1..2) == Some(":") && name.get(2..3).is_some_and(|next| "/\\".contains(next));
    let leaves = name.starts_with(['/', '\\']) || has_drive || name.split(['/', '\\']).any(|part| part == "..");
    if leaves { name.replace('/', "%2F").replace('\\', "%5C") } else { name.into() }
}

fn array_name(entry: &str) -> String {
    Some(entry.replace("%2F", "/").replace("%5C", "\\"))
        .filter(|name| entry_name(name) == entry)
        .unwrap_or(entry.into())
}

pub fn read(bytes: &[u8]) -> Result<Tensors, NpzError> {
    let mut archive = open(bytes)?;
    let mut tensors = Tensors::new();
    for index in 0..archive.len() {
        let entry = archive.by_index(index).map_err(|e| NpzError::Damaged(e.to_string()))?;
        let path = String::from_utf8_lossy(entry.name_raw()).into_owned();
        if let Some(name) = path.strip_suffix(".npy").filter(|name| !name.starts_with("__MACOSX/")) {
            tensors.insert(array_name(name), read_array(name, entry)?);
        }
    }
    Ok(tensors)
}

/// One `.npy` file.
pub fn read_array(name: &str, mut reader: impl Read) -> Result<Tensor, NpzError> {
    let damaged = |error: std::io::Error| NpzError::DamagedArray { name: name.into(), cause: error.to_string() };
    let header = NpyHeader::from_reader(&mut reader).map_err(damaged)?;
    let descr = header.dtype().descr();
    let code = descr.trim_matches('\'').get(1..).unwrap_or_default();
    let number = TYPE_CODES.iter().find(|(_, known)| code == *known).map(|&(dtype, _)| (dtype, dtype.bytes_for(1)));
    let text = || {
        Some((DType::String, CHAR_BYTES as u64 * u64::from(code.strip_prefix('U')?.parse::<NonZeroU32>().ok()?.get())))
    };
    let (dtype, width) =
        number.or_else(text).ok_or_else(|| NpzError::NotNumbers { name: name.into(), descr: descr.clone() })?;
    let bytes = header.shape().iter().fold(width, |bytes, &size| bytes.saturating_mul(size));
    limits::check_tensor_bytes(bytes).map_err(|limit| NpzError::TooLarge { name: name.into(), limit })?;
    let mut data = vec![0; bytes as usize];
    reader.read_exact(&mut data).map_err(damaged)?;
    let width = width as usize;
    if descr.contains('>') {
        data.chunks_exact_mut(if dtype == DType::String { CHAR_BYTES } else { width }).for_each(<[u8]>::reverse);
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
    Ok(match dtype {
        DType::String => Tensor::strings(&shape, &Vec::from_iter(data.chunks_exact(width).map(from_padded))),
        _ => Tensor { dtype, shape, data: data.into() },
    })
}

fn from_padded(padded: &[u8]) -> Bytes {
    let text: String =
        padded.as_chunks().0.iter().filter_map(|&code| char::from_u32(u32::from_le_bytes(code))).collect();
    text.trim_end_matches('\0').to_string().into()
}

/// With NumPy's code for their type.
fn to_padded(strings: &Tensor) -> (Tensor, String) {
    let texts: Vec<Vec<char>> =
        strings.to_strings().iter().map(|text| String::from_utf8_lossy(text).chars().collect()).collect();
    let width = texts.iter().map(Vec::len).max().unwrap_or(0).max(1);
    let padded =
        texts.into_iter().flat_map(|text| text.into_iter().map(u32::from).chain(std::iter::repeat(0)).take(width));
    (Tensor::from_elements(DType::U32, &strings.shape, padded.collect()), format!("U{width}"))
}

pub fn write(tensors: &Tensors) -> Result<Vec<u8>, NpzError> {
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, tensor) in tensors {
        // NumPy has no bf16.
        let tensor = if tensor.dtype == DType::BF16 { tensor.cast(DType::F32) } else { tensor.clone() };
        let (tensor, code) = match TYPE_CODES.iter().find(|(dtype, _)| *dtype == tensor.dtype) {
            Some(&(_, code)) => (tensor, code.into()),
            None if tensor.dtype == DType::String => to_padded(&tensor),
            None => return Err(NpzError::NoNumpyType { name: name.clone(), dtype: tensor.dtype }),
        };
        write_array(&mut archive, name, &tensor, &code).map_err(|e| NpzError::NotWritten(e.to_string()))?;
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
        format!("{}.npy", entry_name(name)),
        SimpleFileOptions::default().compression_method(CompressionMethod::Stored),
    )?;
    let dtype = npyz::DType::Plain(format!("{order}{code}").parse()?);
    npyz::WriteOptions::new_header_only().dtype(dtype).shape(&shape).writer(&mut *archive).write_header_only()?;
    Ok(archive.write_all(&tensor.data)?)
}
