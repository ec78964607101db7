//! Adds files to the examples that are there. A browser does not say which folder a file came from.

use std::collections::{HashMap, HashSet};

use contract::protocol::evaluator::LARGEST_SOUND_BYTES;

use super::LocalFile;
use crate::host::{File, Lab};

impl Lab {
    /// A file takes the place of one of its name only if that is the same file, as it was or before it was edited.
    /// Any other is kept beside it, under a number.
    pub async fn with_added(&self, mut files: Vec<LocalFile>, added: Vec<LocalFile>) -> Vec<LocalFile> {
        let places: HashMap<String, usize> = files.iter().map(|file| file.path.clone()).zip(0..).collect();
        let mut taken: HashSet<String> = files.iter().chain(&added).map(|file| file.path.clone()).collect();
        'added: for new in added {
            let Some(&first) = places.get(&new.path) else {
                files.push(new);
                continue;
            };
            let numbered = (2..).map_while(|number| places.get(&with_number(&new.path, number)).copied());
            for at in [first].into_iter().chain(numbered) {
                if self.is_same_or_stale(&files[at].file, &new.file).await {
                    files[at].file = new.file;
                    continue 'added;
                }
            }
            let free = (2..).map(|number| with_number(&new.path, number)).find(|path| taken.insert(path.clone()));
            files.extend(free.map(|path| LocalFile { path, ..new }));
        }
        files
    }

    async fn is_same_or_stale(&self, old: &File, new: &File) -> bool {
        let host = &self.host;
        let start = async |file: &File| host.bytes(&host.slice(file, 0..LARGEST_SOUND_BYTES)).await;
        let Some(bytes) = start(old).await else { return true };
        host.size(old) == host.size(new) && Some(bytes) == start(new).await
    }
}

fn with_number(path: &str, number: usize) -> String {
    path.rsplit_once('.').map_or(format!("{path} ({number})"), |(stem, ending)| format!("{stem} ({number}).{ending}"))
}
