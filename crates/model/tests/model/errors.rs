//! What a user is told of an .npz, a limit or a wiring that cannot be used.

use std::io::{Cursor, Write};

use tensor::{DType, Tensor};
use workbench_model::file::ReadError;
use workbench_model::file::limits::{self, Limit, OverLimit};
use workbench_model::graph::Node;
use workbench_model::lower::gpu::WiringError;
use workbench_model::npz::{self, NpzError};

use crate::lower_support::*;
use crate::support::*;

/// An archive whose one array has a header and no elements.
fn archive_of(descr: &str, shape: &str) -> Vec<u8> {
    let header = format!("{{'descr': '{descr}', 'fortran_order': False, 'shape': ({shape},)}}\n");
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    archive.start_file("x.npy", zip::write::SimpleFileOptions::default()).unwrap();
    archive
        .write_all(&[b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes()].concat())
        .unwrap();
    archive.finish().unwrap().into_inner()
}

#[test]
fn each_fault_of_an_npz_has_its_own_advice() {
    let cases = [
        (b"x,y\n1,2".to_vec(), "not an .npz archive", "numpy.savez"),
        (archive_of("<f4", "3"), "\"x\" is damaged or cut off", "numpy.savez"),
        (archive_of("<c8", "3"), "'<c8', which is neither a plain number", "astype"),
        (archive_of("<f4", "1000000000"), "limit on tensor size: 4.00 GB", "smaller batch"),
    ];
    for (file, cause, advice) in cases {
        let message = npz::read(&file).unwrap_err().to_string();
        assert!(message.contains(cause) && message.contains(advice), "{message}");
    }
    let packed = named([("y", Tensor { dtype: DType::U4, shape: vec![2], data: vec![0].into() })]);
    assert_eq!(npz::write(&packed), Err(NpzError::NoNumpyType { name: "y".into(), dtype: DType::U4 }));
}

#[test]
fn a_limit_s_advice_fits_what_passed_it() {
    assert_eq!(
        limits::check_tensor_bytes(2_000_000_000).unwrap_err().to_string(),
        "over the limit on tensor size: 2.00 GB, where the limit is 1.50 GB"
    );
    let of_model = |limit| ReadError::from(OverLimit { limit, found: u32::MAX.into() }).to_string();
    assert!(of_model(Limit::FileBytes).ends_with("Use a smaller or quantised model, or one part of it."));
    assert!(of_model(Limit::Nesting).ends_with("no function that calls itself."));
}

#[test]
fn a_wiring_names_the_port_that_does_not_fit() {
    let x = |length: usize| named([("x", Tensor::f32s(&[length], vec![1.0; length]))]);
    let wiring = for_gpu(&model_of(vec![Node::new("Abs", &["x"], &["y"])], &x(2), named([]), 17), &x(2))
        .unwrap()
        .wiring
        .unwrap();
    assert_eq!(wiring.feeds(&named([])), Err(WiringError::MissingInput("x".into())));
    assert_eq!(wiring.feeds(&x(3)), Err(WiringError::OtherShape { name: "x".into(), given: vec![3], built: vec![2] }));
    assert_eq!(wiring.outputs(&named([])), Err(WiringError::MissingOutput { name: "y".into(), shape: vec![2] }));
}
