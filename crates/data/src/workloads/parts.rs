//! Which files are the parts of a workload.

use contract::format::file_name;
use contract::settings::WorkloadSettings;

use super::WorkloadError;

pub const ENCODER: &str = "encoder";
pub const DECODER: &str = "decoder";
pub const WITH_PAST: &str = "with-past";

/// What Optimum calls each part's file. The longest of those that begin alike is first, and so is the best.
const FILES: [(&str, &str); 4] = [
    ("decoder_model_merged", DECODER),
    ("decoder_with_past_model", WITH_PAST),
    ("decoder_model", DECODER),
    ("encoder_model", ENCODER),
];

/// The place in [`FILES`], the folder, and the ending that gives the precision.
fn split(path: &str) -> Option<(usize, &str, &str)> {
    let name = file_name(path);
    let rank = FILES.iter().position(|(start, _)| name.starts_with(start))?;
    Some((rank, &path[..path.len() - name.len()], &name[FILES[rank].0.len()..]))
}

/// The part that a file's name says it is.
pub fn role(path: &str) -> Option<&'static str> {
    split(path).map(|(rank, ..)| FILES[rank].1)
}

/// Whether they are the same part of a model, if they are parts at all.
pub fn are_alike(a: &str, b: &str) -> bool {
    split(a).map(|(rank, ..)| rank) == split(b).map(|(rank, ..)| rank)
}

/// Whether their names say that they are one model in two precisions.
pub fn is_variant(a: &str, b: &str) -> bool {
    without_precision(a).eq_ignore_ascii_case(without_precision(b))
}

/// A model's path without its ending, and from the first word that names a precision or a level of optimisation.
pub fn without_precision(path: &str) -> &str {
    let stem =
        path.rsplit_once('.').filter(|(_, ending)| ending.eq_ignore_ascii_case("onnx")).map_or(path, |(stem, _)| stem);
    let is_of_a_build = |word: &str| {
        let word = word.to_lowercase();
        let kind = word.split(|c: char| c.is_ascii_digit()).next().unwrap_or_default();
        let is_numbered =
            kind != word && ["fp", "bf", "float", "int", "uint", "qint", "quint", "q", "bnb", "o"].contains(&kind);
        is_numbered || ["quant", "quantized", "opt", "optimized", "sim", "half"].contains(&word.as_str())
    };
    let name_starts = stem.len() - file_name(stem).len();
    let mut breaks = stem.match_indices(['_', '-', '.']).map(|(at, _)| at).filter(|&at| at > name_starts);
    breaks
        .find(|&at| stem[at + 1..].split(['_', '-', '.']).next().is_some_and(is_of_a_build))
        .map_or(stem, |at| &stem[..at])
}

/// The file for `part` that is beside `own`: in its precision, or else as exported.
pub fn beside<'a>(own: &str, part: &str, others: &[&'a str]) -> Option<&'a str> {
    let (folder, ending) =
        split(own).map_or((&own[..own.len() - file_name(own).len()], ".onnx"), |(_, folder, ending)| (folder, ending));
    // A merged decoder has no use for one with past.
    let wants_plain = role(own) == Some(WITH_PAST);
    let ranked = others.iter().filter_map(|&other| {
        let (rank, own_folder, own_ending) = split(other).filter(|(rank, ..)| FILES[*rank].1 == part)?;
        (own_folder == folder)
            .then_some(((own_ending != ending, own_ending != ".onnx", wants_plain == (rank == 0)), other))
    });
    ranked.min().map(|(_, path)| path)
}

/// What a file is called as a part: its name, in words that a parameter can hold.
pub fn name_of(path: &str) -> String {
    let name = file_name(path);
    let stem = name.rsplit_once('.').map_or(name, |(stem, _)| stem);
    let folder = path.rsplit('/').skip(1).find(|folder| *folder != "onnx").filter(|_| stem == "model");
    folder.unwrap_or(stem).replace('.', "_")
}

/// The file that the settings give that part, or else the one whose name holds the part's.
pub fn named<'a>(name: &str, settings: &WorkloadSettings, files: &[&'a str]) -> Result<&'a str, WorkloadError> {
    let given = settings.parts.get(name).and_then(|own| own.get("file"));
    let having = |is_it: &dyn Fn(&str) -> bool| {
        Some(Vec::from_iter(files.iter().copied().filter(|file| is_it(file)))).filter(|found| !found.is_empty())
    };
    let found = match given {
        Some(given) => having(&|file| file == given).or_else(|| having(&|file| file.ends_with(&format!("/{given}")))),
        None => having(&|file| name_of(file) == name)
            .or_else(|| having(&|file| name_of(file).to_lowercase().contains(&name.to_lowercase()))),
    };
    let known = || files.iter().map(|&file| if given.is_some() { file.into() } else { name_of(file) }).collect();
    match found.as_deref() {
        Some(&[file]) => Ok(file),
        Some(several) => Err(WorkloadError::AmbiguousPart {
            name: name.into(),
            files: several.iter().map(|&file| file.into()).collect(),
        }),
        None => Err(WorkloadError::NoSuchPart { name: given.map_or(name, String::as_str).into(), known: known() }),
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PartSpec {
    pub name: String,
    pub path: String,
    pub calls: usize,
}

/// Each of the `brought` files, the subject first, and those of the `listed` that the settings name.
pub fn of_pipeline(
    settings: &WorkloadSettings,
    brought: &[&str],
    listed: &[&str],
) -> Result<Vec<PartSpec>, WorkloadError> {
    let mut members =
        Vec::from_iter(brought.iter().map(|&path| PartSpec { name: name_of(path), path: path.into(), calls: 1 }));
    let files = [brought, listed].concat();
    for (name, own) in &settings.parts {
        let calls = own.get("calls").and_then(|calls| calls.parse().ok()).unwrap_or(1);
        let member = PartSpec { name: name.clone(), path: named(name, settings, &files)?.into(), calls };
        // Two parts may be one file, at different sizes.
        match members.iter_mut().find(|other| {
            other.path == member.path && (other.name == *name || !settings.parts.contains_key(&other.name))
        }) {
            Some(unnamed) => *unnamed = member,
            None => members.push(member),
        }
    }
    (members.len() > 1).then_some(members).ok_or(WorkloadError::OnePart)
}

#[cfg(test)]
mod tests {
    use contract::settings::Config;

    use super::*;

    #[test]
    fn a_part_is_found_in_the_subjects_folder_and_precision() {
        let files = [
            "a/decoder_model.onnx",
            "a/decoder_model_merged.onnx",
            "a/decoder_model_merged_q4.onnx",
            "b/decoder_model_int8.onnx",
        ];
        let of = |own| beside(own, DECODER, &files);
        let own = [
            "a/encoder_model.onnx",
            "a/encoder_model_q4.onnx",
            "a/encoder_model_int8.onnx",
            "a/decoder_with_past_model.onnx",
        ];
        assert_eq!(own.map(of), [1, 2, 1, 0].map(|at| Some(files[at])));
        assert_eq!(of("c/encoder_model.onnx"), None);
    }

    #[test]
    fn only_a_precision_makes_one_name_a_variant_of_another() {
        let others = [
            "face_q4f16.onnx",
            "Face.int8.ONNX",
            "face-O2.onnx",
            "face_landmarks.onnx",
            "face_landmarks_fp16.onnx",
            "face2.onnx",
        ];
        assert_eq!(others.map(|other| is_variant("face.onnx", other)), [true, true, true, false, false, false]);
    }

    #[test]
    fn a_pipelines_part_goes_by_any_piece_of_its_name() {
        let cast = |query| {
            let members = of_pipeline(
                &Config::from_query(query).0.work,
                &["ocr_det.onnx", "v2.0/model.onnx", "ocr_rec.onnx"],
                &[],
            );
            members
                .map(|all| {
                    Vec::from_iter(all.iter().map(|member| format!("{} {}", member.calls, member.name))).join(", ")
                })
                .map_err(|error| error.to_string())
        };
        assert_eq!(cast("part.rec.calls=12").unwrap(), "1 ocr_det, 1 v2_0, 12 rec");
        assert_eq!(cast("part.rec.calls=2&part.wide.file=ocr_rec.onnx").unwrap(), "1 ocr_det, 1 v2_0, 2 rec, 1 wide");
        assert!(cast("part.ocr.calls=2").unwrap_err().contains("could be ocr_det.onnx or ocr_rec.onnx"));
        assert!(cast("part.cls.calls=2").unwrap_err().contains("Use one of: ocr_det, v2_0, ocr_rec."));
    }
}
