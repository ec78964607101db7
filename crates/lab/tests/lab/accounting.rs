//! Every file and row that a user brings is used, or left out with a reason. Limits hold before the work that they guard.

use std::io::{Cursor, Write};

use contract::reports::Quality;
use workbench_lab::LocalFile;

use crate::fake::{Fake, drive};
use crate::fixtures::*;

const CLASSIFIER: &str = "examples/classifier/model.onnx";

fn brought(quality: &Quality) -> usize {
    quality.examples + quality.left_out + quality.set_aside + quality.skipped
}

fn pictures(are_broken: &[bool]) -> Vec<LocalFile> {
    let whole = files(&[COLOURS]);
    let picture = |(at, &is_broken): (usize, &bool)| match is_broken {
        true => file(&format!("{at}.png"), "broken"),
        false => LocalFile { path: format!("{at}.png"), ..whole[at].clone() },
    };
    are_broken.iter().enumerate().map(picture).collect()
}

#[test]
fn a_broken_picture_is_named_wherever_it_stands_among_those_that_calibrate() {
    for (count, broken) in [3, 6].into_iter().flat_map(|count| (0..count).map(move |broken| (count, broken))) {
        let pictures = pictures(&Vec::from_iter((0..count).map(|at| at == broken)));
        let finished = dropped(&[CLASSIFIER]).with(pictures).run("dtype=int8-static");
        let quality = report_of(&finished).quality.as_ref().unwrap();
        assert!(brought(quality) == count && quality.set_aside > 0, "{broken} of {count}: {quality:?}");
        assert_eq!(finished.left_out(), [format!("{broken}.png: It is no PNG.")]);
    }
}

#[test]
fn no_gate_passes_where_half_of_the_examples_could_not_be_used() {
    let gate = |are_broken: &[bool]| {
        dropped(&[CLASSIFIER]).with(pictures(are_broken)).report("min-agreement=0.99").gates.remove(0)
    };
    let failed = gate(&[false, true, true, true]);
    assert!(!failed.passed && failed.reason.starts_with("Of 4 images, 3 could not be used"), "{}", failed.reason);
    let passed = gate(&[false, false, true, false]);
    assert!(passed.passed && passed.reason.contains("3 images (1 left out)"), "{}", passed.reason);
}

#[test]
fn a_hidden_folder_is_no_class() {
    let hidden = file("colours/red/.ipynb_checkpoints/red-1-checkpoint.png", read("examples/colours/red/red-1.png"));
    let quality = dropped(&[CLASSIFIER, COLOURS]).with([hidden]).quality("");
    assert_eq!((brought(&quality), quality.accuracy.map(|found| found.labelled)), (6, Some(6)));
}

#[test]
fn a_generation_counts_the_rows_that_it_could_not_read_and_those_that_it_skips() {
    let table = file("prompts.csv", format!("id,text\n1,\n{}", "2,the sky\n".repeat(18)));
    let quality =
        dropped(&["workloads/chat"]).with([table]).quality("job=generate&max-new-tokens=2&dtype=int8-weights");
    assert_eq!((quality.examples, quality.left_out, quality.skipped), (16, 1, 2));
}

#[test]
fn two_files_of_one_name_are_both_kept_and_one_file_is_kept_once() {
    let lab = Fake::usual().lab();
    let mut files = vec![file("a.png", "cat")];
    for content in ["dog", "cat", "dog", "hen"] {
        files = drive(lab.with_added(files, vec![file("a.png", content)]), || false).unwrap();
    }
    assert_eq!(LocalFile::paths(&files), ["a.png", "a (2).png", "a (3).png"]);
}

#[test]
fn the_files_of_a_drops_other_models_count_as_used() {
    let others = [file("other.onnx", ""), file("other.onnx_data", ""), file("notes.md", "")];
    let drop = dropped(&[BERT]).with(others);
    let model = drive(drop.fake.lab().open(&drop.files, 0, &Default::default()), || false).unwrap().ok().unwrap();
    assert_eq!(model.unused_note(&[]).unwrap(), "Not used: notes.md.");
}

#[test]
fn a_picture_is_turned_upright_by_its_tag() {
    let pixels = |tag: usize| {
        outputs(&dropped(&["jobs/pixels.onnx", &format!("jobs/turned/{tag}.png")]).run("image-fit=stretch"))
    };
    let upright = pixels(1);
    (2..=8).for_each(|tag| assert_close(&pixels(tag), &upright, 0.0));
}

#[test]
fn an_archive_is_refused_by_what_it_would_unpack_to() {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    archive.start_file("input_ids.npy", zip::write::SimpleFileOptions::default()).unwrap();
    archive.write_all(b"never read").unwrap();
    let mut bytes = archive.finish().unwrap().into_inner();
    let directory = bytes.windows(4).position(|mark| mark == b"PK\x01\x02").unwrap();
    bytes[directory + 24..][..4].copy_from_slice(&983_000_000_u32.to_le_bytes());
    dropped(&[BERT]).with([file("a.npz", bytes)]).assert_refuses("", "It unpacks to 983 MB, and the most is 250 MB");
}

#[test]
fn a_long_sound_is_refused_as_a_stream_and_decoded_only_in_part_otherwise() {
    let mut wav = read(SOUND)[..44].to_vec();
    let data_bytes = 2 * 16_000 * 601_u32;
    wav[40..44].copy_from_slice(&data_bytes.to_le_bytes());
    wav.resize(44 + data_bytes as usize, 1);
    let detector = dropped(&["workloads/detector"]).with([file("long.wav", wav)]);
    detector.assert_refuses("job=stream", "long.wav: A stream may last 10 minutes");
    assert_eq!(detector.fake.most_decoded_bytes.get(), 0);
    assert_eq!(detector.quality("").examples, 1);
    assert!((2 * 16_000 * 30..2 * 16_000 * 40).contains(&detector.fake.most_decoded_bytes.get()));
}
