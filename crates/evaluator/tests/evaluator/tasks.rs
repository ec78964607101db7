//! Each task's scorer against the Python that its users run: see tests/fixtures/make_tasks.py.

use contract::protocol::clues::TaskClues;
use contract::reports::Quality;
use data::agreement::{Case, Judge, Unpadded};
use serde_json::{Map, Value};
use tensor::Tensors;

use crate::support::fixture;

pub struct TaskCase {
    pub name: String,
    pub stated: Value,
    /// Each output has a row for each example.
    pub source: Tensors,
    pub build: Tensors,
}

pub fn cases() -> Vec<TaskCase> {
    let arrays = model::npz::read(&fixture("../tasks/outputs.npz")).unwrap();
    let stated: Map<String, Value> = serde_json::from_slice(&fixture("../tasks/cases.json")).unwrap();
    let case = |(name, stated): (String, Value)| {
        let side = |side: &str| {
            let start = format!("{name}/{side}/");
            arrays.iter().filter_map(|(path, array)| Some((path.strip_prefix(&start)?.into(), array.clone()))).collect()
        };
        TaskCase { source: side("source"), build: side("build"), name, stated }
    };
    stated.into_iter().map(case).collect()
}

impl TaskCase {
    /// With nothing that a user sets.
    pub fn clues(&self) -> TaskClues {
        let stated = &self.stated;
        let metadata = stated["metadata"].as_object().into_iter().flatten();
        let mut clues = data::clues::of_metadata(&Vec::from_iter(
            metadata.map(|(key, text)| (key.clone(), text.as_str().unwrap().into())),
        ));
        clues.words.splice(..0, stated["tag"].as_str().map(String::from));
        data::clues::add_config(&mut clues, &stated["config"]);
        clues.modality = stated["modality"].as_str().unwrap_or("text").parse().unwrap();
        clues.letters = serde_json::from_value(stated["letters"].clone()).unwrap_or_default();
        clues.has_queries = stated["passages"].is_number();
        clues
    }

    pub fn judged(&self, clues: &TaskClues, build: &Tensors) -> Quality {
        let whole = |value: &Value| value.as_u64().map(|number| number as usize);
        let mut judge = None;
        for example in 0..self.source[0].shape[0] {
            let length = whole(&self.stated["lengths"][example]);
            let mask = length.map(|length| (0..self.source[0].shape[1]).map(|at| at < length).collect());
            let case = Case {
                rows: vec![mask.map_or(Unpadded::ALL, Unpadded::Mask)],
                frame: whole(&self.stated["frame"]).map(|side| [side; 2]),
                query: whole(&self.stated["passages"]).map_or(0, |passages| example / passages),
                batch: 1,
            };
            let [source, build]: [Tensors; 2] = [&self.source, build]
                .map(|side| side.iter().map(|(name, output)| (name.clone(), output.row(example))).collect());
            judge.get_or_insert_with(|| Judge::new(clues, &case, &source).unwrap()).add_run(&case, &source, &build);
        }
        judge.unwrap().judgement().quality
    }
}

fn case(name: &str) -> TaskCase {
    cases().into_iter().find(|case| case.name == name).unwrap()
}

#[test]
fn each_task_is_found_and_gives_pythons_figures() {
    let mut misses = Vec::new();
    for case in cases() {
        let quality = serde_json::to_value(case.judged(&case.clues(), &case.build)).unwrap();
        let is_near = |(name, expected): (&String, &Value)| {
            quality[name].as_f64().is_some_and(|figure| (figure - expected.as_f64().unwrap()).abs() < 1e-4)
        };
        if quality["task"] != case.stated["task"] || !case.stated["expected"].as_object().unwrap().iter().all(is_near) {
            misses.push(format!("{}: {} but {quality}", case.name, case.stated["expected"]));
        }
    }
    assert_eq!(misses, [""; 0]);
}

#[test]
fn a_measure_that_could_not_have_failed_gives_way_to_a_finer_one() {
    let one_class = case("classifier of one class");
    let quality = one_class.judged(&one_class.clues(), &one_class.build);
    let measures = Vec::from_iter(quality.measures.iter().map(|own| (own.measure.as_str(), own.chance)));
    assert_eq!(measures, [("same top class", Some(1.0)), ("concordance about the mean", Some(0.0))]);
    assert_eq!((quality.measure(), quality.chance), measures[1]);
    assert!(quality.notes[0].contains("could not have failed"));

    // It is the gate's own limit that chance must not reach.
    let varied = case("classifier");
    let measure =
        |least| varied.judged(&TaskClues { least_agreement: Some(least), ..varied.clues() }, &varied.build).measure;
    assert_eq!([0.5, 0.2].map(measure), ["", "concordance about the mean"]);
}

#[test]
fn the_output_that_agrees_least_counts_unless_others_are_named() {
    let clip = case("clip");
    let judged = |outputs: &[&str]| {
        clip.judged(
            &TaskClues { outputs: outputs.iter().map(|&name| name.into()).collect(), ..clip.clues() },
            &clip.build,
        )
    };
    assert_eq!(judged(&[]).measure(), "text_embeds: mean cosine");
    let narrowed = judged(&["image_embeds"]);
    assert_eq!((narrowed.agreement, narrowed.outputs), (Some(1.0), vec!["image_embeds".into()]));
    let clues = TaskClues { outputs: vec!["embeds".into()], ..TaskClues::default() };
    let refusal = Judge::new(&clues, &Case::whole(), &clip.source).err().unwrap().to_string();
    assert!(refusal.contains("no output \"embeds\"") && refusal.contains("text_embeds"), "{refusal}");
}
