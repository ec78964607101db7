//! NumPy's `.npz` archives, in which users bring inputs and take outputs away.

use std::error::Error;
use std::io::{Cursor, Read, Write};

use npyz::{NpyHeader, Order, WriterBuilder};
use tensor::{DType, Tensor, Tensors};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use crate::file::limits;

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

pub fn read(bytes: &[u8]) -> Result<Tensors, String> {
    let advice = "Save the inputs with `numpy.savez(file, name=array, …)`.";
    let mut archive =
        ZipArchive::new(Cursor::new(bytes)).map_err(|e| format!("It is not an .npz archive ({e}). {advice}"))?;
    let mut tensors = Tensors::new();
    for index in 0..archive.len() {
        let entry = archive.by_index(index).map_err(|e| format!("The archive is damaged ({e}). {advice}"))?;
        let path = String::from_utf8_lossy(entry.name_raw()).into_owned();
        if let Some(name) = path.strip_suffix(".npy").filter(|name| !name.starts_with("__MACOSX/")) {
            let tensor = read_array(entry).map_err(|e| format!("Array \"{name}\" cannot be read: {e}. {advice}"))?;
            tensors.insert(name.into(), tensor);
        }
    }
    Ok(tensors)
}

fn read_array(mut reader: impl Read) -> Result<Tensor, Box<dyn Error>> {
    let header = NpyHeader::from_reader(&mut reader)?;
    let descr = header.dtype().descr();
    let known = TYPE_CODES.iter().find(|(_, code)| descr.trim_matches('\'').get(1..) == Some(code));
    let &(dtype, _) = known.ok_or_else(|| format!("its type {descr} is not a plain number"))?;
    let bytes = dtype.bytes_for(header.shape().iter().fold(1, |count, &size| count.saturating_mul(size)));
    limits::check_tensor_bytes(bytes)?;
    let mut data = vec![0; bytes as usize];
    reader.read_exact(&mut data)?;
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

pub fn write(tensors: &Tensors) -> Result<Vec<u8>, String> {
    write_archive(tensors).map_err(|error| format!("The .npz could not be written: {error}"))
}

fn write_archive(tensors: &Tensors) -> Result<Vec<u8>, Box<dyn Error>> {
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    let stored = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
    for (name, tensor) in tensors {
        // NumPy has no bf16.
        let tensor = if tensor.dtype == DType::BF16 { tensor.cast(DType::F32) } else { tensor.clone() };
        let (_, code) = TYPE_CODES.iter().find(|(dtype, _)| *dtype == tensor.dtype).ok_or("NumPy lacks a type")?;
        let order = if tensor.dtype.bits() == 8 { '|' } else { '<' };
        let shape: Vec<u64> = tensor.shape.iter().map(|&size| size as u64).collect();
        archive.start_file(format!("{name}.npy"), stored)?;
        let dtype = npyz::DType::Plain(format!("{order}{code}").parse()?);
        npyz::WriteOptions::new_header_only().dtype(dtype).shape(&shape).writer(&mut archive).write_header_only()?;
        archive.write_all(&tensor.data)?;
    }
    Ok(archive.finish()?.into_inner())
}
