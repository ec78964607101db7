//! Decodes a tensor from any of the places where ONNX may keep its elements.

use std::collections::HashMap;

use bytes::Bytes;
use tensor::{DType, Tensor, element_count};

use super::kind::other_kind;
use super::{ReadError, invalid, limits, proto};

/// External data files, by normalised location.
pub type DataFiles = HashMap<String, Bytes>;

pub fn decode(tensor: &proto::Tensor, files: &DataFiles) -> Result<Tensor, ReadError> {
    let dtype = DType::from_code(tensor.data_type.into());
    let (shape, needs) = checked_shape(&tensor.name, dtype, &tensor.dims)?;
    if dtype == DType::String {
        if tensor.string_data.len() as u64 != element_count(&shape) {
            return Err(invalid(format!("the strings of tensor \"{}\" do not fill its shape", tensor.name)));
        }
        return Ok(Tensor::strings(&shape, &tensor.string_data));
    }
    let data = match (location(tensor)?, &tensor.raw_data) {
        (Some(location), _) => external(tensor, location, needs, files)?,
        (None, Some(raw)) if !raw.is_empty() => raw.clone(),
        (None, _) => typed_fields(tensor, dtype),
    };
    if dtype != DType::Unknown && data.len() as u64 != needs {
        let name = &tensor.name;
        return Err(invalid(format!("tensor \"{name}\" has {} bytes where its shape needs {needs}", data.len())));
    }
    Ok(Tensor { dtype, shape, data })
}

/// A file of ONNX's test data, with the name that it gives its tensor, which may be empty.
pub fn read_tensor(bytes: Bytes) -> Option<(String, Tensor)> {
    let tensor = <proto::Tensor as prost::Message>::decode(bytes).ok()?;
    let decoded = decode(&tensor, &DataFiles::new()).ok().filter(|decoded| decoded.dtype != DType::Unknown)?;
    Some((tensor.name, decoded))
}

pub fn decode_sparse(sparse: &proto::SparseTensor, files: &DataFiles) -> Result<(String, Tensor), ReadError> {
    let malformed = || invalid("a sparse tensor is malformed");
    let (values, indices) = sparse.values.as_ref().zip(sparse.indices.as_ref()).ok_or_else(malformed)?;
    let name = &values.name;
    let values = decode(values, files)?;
    let indices = decode(indices, files)?.to_i64s();
    let (shape, bytes) = checked_shape(name, values.dtype, &sparse.dims)?;
    if !values.dtype.is_numeric() {
        return Err(malformed());
    }
    let width = values.dtype.bytes_for(1) as usize;
    let mut dense = vec![0; bytes as usize];
    // An index is either flat, or one coordinate per axis.
    let coordinates = (indices.len() / values.len().max(1)).max(1);
    for (value, index) in values.data.chunks_exact(width).zip(indices.chunks_exact(coordinates)) {
        let step = |flat: i64, (&at, &size): (&i64, &i64)| flat.checked_mul(size)?.checked_add(at);
        let flat = index.iter().zip(&sparse.dims).try_fold(0, step).and_then(|flat| usize::try_from(flat).ok());
        flat.and_then(|flat| dense.chunks_exact_mut(width).nth(flat)).ok_or_else(malformed)?.copy_from_slice(value);
    }
    Ok((name.clone(), Tensor { dtype: values.dtype, shape, data: dense.into() }))
}

fn checked_shape(name: &str, dtype: DType, dims: &[i64]) -> Result<(Vec<usize>, u64), ReadError> {
    limits::check_rank(dims.len())?;
    if dims.iter().any(|&size| size < 0) {
        return Err(invalid(format!("tensor \"{name}\" has an axis of negative size")));
    }
    // An empty axis does not excuse the others, whose products are still computed.
    let claimed = dims.iter().fold(1u64, |count, &size| count.saturating_mul(size.max(1) as u64));
    limits::check_tensor_bytes(dtype.bytes_for(claimed).max(claimed / 2))?;
    let shape: Vec<usize> = dims.iter().map(|&size| size as usize).collect();
    let bytes = dtype.bytes_for(element_count(&shape));
    Ok((shape, bytes))
}

fn typed_fields(tensor: &proto::Tensor, dtype: DType) -> Bytes {
    let width = dtype.bytes_for(1) as usize;
    let bytes: Vec<u8> = match dtype {
        DType::F32 | DType::Complex64 => bytemuck::cast_slice(&tensor.float_data).to_vec(),
        DType::F64 | DType::Complex128 => bytemuck::cast_slice(&tensor.double_data).to_vec(),
        DType::I64 => bytemuck::cast_slice(&tensor.int64_data).to_vec(),
        DType::U32 | DType::U64 => {
            tensor.uint64_data.iter().flat_map(|v| v.to_le_bytes().into_iter().take(width)).collect()
        }
        _ => tensor.int32_data.iter().flat_map(|v| v.to_le_bytes().into_iter().take(width)).collect(),
    };
    bytes.into()
}

fn external_entry<'a>(tensor: &'a proto::Tensor, key: &str) -> Option<&'a str> {
    tensor.external_data.iter().find(|entry| entry.key == key).map(|entry| entry.value.as_str())
}

/// The normalised path of the file that holds `tensor`, if it is not inside the model.
pub fn location(tensor: &proto::Tensor) -> Result<Option<String>, ReadError> {
    if tensor.data_location != proto::EXTERNAL {
        return Ok(None);
    }
    let written = external_entry(tensor, "location").unwrap_or_default();
    let outside = || ReadError::DataOutsideFolder(written.into());
    if written.starts_with(['/', '\\']) || written.contains(":/") || written.contains(":\\") {
        return Err(outside());
    }
    let mut parts = Vec::new();
    for part in written.split(['/', '\\']) {
        match part {
            "" | "." => {}
            ".." => _ = parts.pop().ok_or_else(outside)?,
            _ => parts.push(part),
        }
    }
    if parts.is_empty() {
        return Err(invalid(format!("tensor \"{}\" is external but names no file", tensor.name)));
    }
    Ok(Some(parts.join("/")))
}

pub fn stated_end(tensor: &proto::Tensor) -> u64 {
    let number = |key: &str| external_entry(tensor, key).and_then(|text| text.trim().parse::<u64>().ok()).unwrap_or(0);
    number("offset").saturating_add(number("length"))
}

fn external(tensor: &proto::Tensor, location: String, bytes: u64, files: &DataFiles) -> Result<Bytes, ReadError> {
    let number = |key: &str| {
        let parsed = external_entry(tensor, key).map(|text| text.trim().parse::<u64>()).transpose();
        parsed.map_err(|_| invalid(format!("tensor \"{}\" has a bad external {key}", tensor.name)))
    };
    let Some(file) = files.get(&location) else { return Err(ReadError::DataMissing(location)) };
    let start = number("offset")?.unwrap_or(0);
    let end = start.saturating_add(number("length")?.filter(|&length| length > 0).unwrap_or(bytes));
    let too_short = end > file.len() as u64;
    // Weights may start with any bytes, but never with a pointer's whole first line.
    match other_kind(file) {
        Some(cause) if too_short || matches!(cause, ReadError::LfsPointer { .. }) => {
            Err(ReadError::DataOfOtherKind { location, cause: cause.into() })
        }
        _ if too_short => Err(ReadError::DataTooShort { location, has: file.len() as u64, needs: end }),
        _ => Ok(file.slice(start as usize..end as usize)),
    }
}
