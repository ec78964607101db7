//! The examples' labels: those that a table gives to files, and the spellings that mean one class.

use std::collections::{BTreeMap, HashMap};

use contract::format::{counted, file_name, first_few};
use contract::protocol::evaluator::Item;
use contract::settings::ExampleSettings;
use unicode_normalization::UnicodeNormalization;

use super::decode;
use super::tables::Table;
use crate::error::ExampleError;

/// From a table such as the `metadata.csv` of a Hugging Face data set. Returns notes on what did not match.
pub fn label_items(
    path: &str,
    bytes: &[u8],
    settings: &ExampleSettings,
    items: &mut [Item],
) -> Result<Vec<String>, ExampleError> {
    let text = decode(path, bytes)?;
    let table = Table::of_files(path, &text, settings)?;
    let table_name = file_name(path);
    let folder = &path[..path.len() - table_name.len()];
    let paths: Vec<String> = items.iter().map(|item| item.name.nfc().collect()).collect();
    let mut by_name: HashMap<&str, Vec<usize>> = HashMap::new();
    paths.iter().enumerate().for_each(|(at, own)| by_name.entry(file_name(own)).or_default().push(at));
    let mut unmatched = Vec::new();
    let mut given: BTreeMap<usize, Vec<String>> = BTreeMap::new();
    for row in table.rows() {
        let [file, _, label] = table.columns.each().map(|column| row.cells.get(column?));
        let file: String = file.map_or("", |file| file.trim_start_matches("./")).replace('\\', "/").nfc().collect();
        let alike = by_name.get(file_name(&file)).map_or(&[][..], Vec::as_slice);
        let only = |is_it: &dyn Fn(&str) -> bool| {
            let mut found = alike.iter().copied().filter(|&at| is_it(&paths[at]));
            found.next().filter(|_| found.next().is_none())
        };
        let item = only(&|own| own.strip_prefix(folder) == Some(&file))
            .or_else(|| only(&|own| format!("/{own}").ends_with(&format!("/{file}"))))
            .or_else(|| only(&|own| !own.contains('/')));
        match item.zip(label.filter(|label| !label.is_empty())) {
            Some((item, label)) => given.entry(item).or_default().push(label.clone()),
            None => unmatched.push(format!("line {}", row.line)),
        }
    }
    let mut notes = table.notes.clone();
    if !unmatched.is_empty() {
        let rows = counted(unmatched.len(), "row");
        let lines = first_few(unmatched, 3).join(", ");
        notes.push(format!("{table_name}: {rows} gave no label to any one of the files ({lines})."));
    }
    let mut doubtful = Vec::new();
    for (item, labels) in given {
        let label = Some(labels[0].clone()).filter(|first| labels.iter().all(|label| label == first));
        doubtful.extend(label.is_none().then(|| items[item].name.clone()));
        items[item].label = label;
    }
    if !doubtful.is_empty() {
        let names = first_few(doubtful, 3).join(", ");
        notes.push(format!("{table_name} has several labels for {names}, so none of those was used."));
    }
    Ok(notes)
}

/// The same for `praise`, `PRAISE` and `praise.`, and for an accent in either of its forms. A lone letter keeps its
/// case, which tells the classes of an alphabet apart.
fn spelling_key(label: &str) -> String {
    let words = Vec::from_iter(label.trim_end_matches(['.', ',', ';', '!']).split_whitespace());
    match words.join(" ").nfc().collect::<String>() {
        key if key.is_empty() => label.into(),
        key if key.chars().count() == 1 => key,
        key => key.to_lowercase(),
    }
}

/// Gives each class its commonest spelling. Returns a note that names the others.
pub fn unify_spellings(items: &mut [Item]) -> Option<String> {
    let mut counts: BTreeMap<String, BTreeMap<String, usize>> = BTreeMap::new();
    for label in items.iter().filter_map(|item| item.label.as_ref()) {
        *counts.entry(spelling_key(label)).or_default().entry(label.clone()).or_default() += 1;
    }
    let mut changes = BTreeMap::new();
    for label in items.iter_mut().filter_map(|item| item.label.as_mut()) {
        let (usual, _) = counts[&spelling_key(label)].iter().max_by_key(|(_, count)| **count)?;
        if label != usual {
            changes.insert(std::mem::replace(label, usual.clone()), usual);
        }
    }
    let changes = first_few(changes.iter().map(|(label, usual)| format!("\"{label}\" as \"{usual}\"")), 4);
    (!changes.is_empty())
        .then(|| format!("Labels that differ only in spelling were read as one: {}.", changes.join(", ")))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(items: &[Item]) -> Vec<&str> {
        items.iter().map(|item| item.label.as_deref().unwrap_or("none")).collect()
    }

    #[test]
    fn spellings_of_one_class_are_joined_and_named() {
        let typed = ["café", "CAFÉ", "café.", "cafe\u{301}", "café", "-1", "1", "C", "C++", "c"];
        let mut items = typed.map(|label| Item { label: Some(label.into()), ..Item::default() });
        let note = unify_spellings(&mut items).unwrap();
        assert_eq!(labels(&items), ["café", "café", "café", "café", "café", "-1", "1", "C", "C++", "c"]);
        assert!(note.contains("\"CAFÉ\" as \"café\""), "{note}");
        assert_eq!(unify_spellings(&mut items), None);
    }

    #[test]
    fn a_table_labels_the_files_beside_it_and_names_the_rows_that_it_cannot_place() {
        let paths = ["d/a/1.png", "d/b/1.png", "d/b/2.png", "3.png"];
        let mut items = paths.map(|name| Item { name: name.into(), label: None });
        let table = "file_name,label\na/1.png,x\nb\\1.png,y\n2.png,z\n1.png,w\ngone.png,x\na/3.png,x\nb/3.png,y\n";
        let notes = label_items("d/metadata.csv", table.as_bytes(), &ExampleSettings::default(), &mut items).unwrap();
        assert_eq!(labels(&items), ["x", "y", "z", "none"]);
        assert!(notes[0].contains("2 rows gave no label") && notes[0].contains("line 5, line 6"), "{notes:?}");
        assert!(notes[1].contains("several labels for 3.png"), "{notes:?}");
    }
}
