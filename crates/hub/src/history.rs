//! What is remembered of a repo, so that a model that was fetched before needs no Hub.

use serde::{Deserialize, Serialize};

use crate::listing::Listing;
use crate::location::Repo;

const MOST_REMEMBERED: usize = 8;

/// The listings under which files were fetched whole, most trusted and newest first.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct ListingHistory(Vec<Fetch>);

#[derive(Serialize, Deserialize)]
struct Fetch {
    revision: String,
    path: String,
    listing: Listing,
}

impl ListingHistory {
    /// A listing that could not verify its file never displaces one that could.
    pub fn add(&mut self, repo: &Repo, path: &str, listing: &Listing) {
        let fetch = Fetch { revision: repo.revision_or_main().into(), path: path.into(), listing: listing.clone() };
        let is_same =
            |old: &Fetch| old.revision == fetch.revision && old.path == path && old.listing.commit == listing.commit;
        self.0.retain(|old| !is_same(old) || (old.listing.can_verify(path) && !listing.can_verify(path)));
        self.0.insert(0, fetch);
        self.0.sort_by_key(|fetch| !fetch.listing.can_verify(&fetch.path));
        self.0.truncate(MOST_REMEMBERED);
    }

    /// The last under which the file that `repo` asks for was fetched, by the revision's name or by its commit.
    pub fn last_good(&self, repo: &Repo) -> Option<&Listing> {
        let revision = repo.revision_or_main();
        let is_its_commit = |listing: &Listing| {
            revision.len() >= 7 && listing.commit.as_ref().is_some_and(|commit| commit.starts_with(revision))
        };
        let mut of_revision = self.0.iter().filter(|fetch| fetch.revision == revision || is_its_commit(&fetch.listing));
        let with_the_file =
            of_revision.clone().find(|fetch| fetch.listing.choose(repo).is_ok_and(|path| path == fetch.path));
        with_the_file.or_else(|| of_revision.next()).map(|fetch| &fetch.listing)
    }
}
