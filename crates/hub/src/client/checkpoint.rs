//! Fetches a checkpoint. Its configs and headers come first, so that a refusal costs no download.

use contract::protocol::converter::HEADER_BYTES;
use data::checkpoints::{files_of, holds_weights, is_adapter};

use super::{CheckpointFile, Client, ModelReader};
use crate::download::admit;
use crate::host::Host;
use crate::listing::File;
use crate::location::Repo;
use crate::refusal::Refusal;

type Files<H> = Result<Vec<CheckpointFile<<H as Host>::File>>, Refusal>;

impl<H: Host> Client<'_, H> {
    pub(super) async fn checkpoint<R: ModelReader<H::File>>(
        &mut self,
        repo: &Repo,
        path: &str,
        reader: &R,
    ) -> Result<Files<H>, R::Error> {
        let listing = self.listing.clone().unwrap_or_default();
        let listed = Vec::from_iter(
            files_of(path, &listing.paths()).into_iter().map(|(name, at)| (name, listing.files[at].clone())),
        );
        let mut files = match self.configs_and_headers(repo, &listed).await {
            Ok(files) => files,
            refused => return Ok(refused),
        };
        // An adapter says little without its base.
        if !is_adapter(path)
            && let Some(refusal) = reader.refusal_of(&files).await?
        {
            return Ok(Err(refusal));
        }
        for (own, (_, listed)) in files.iter_mut().zip(&listed).filter(|(own, _)| own.bytes.is_some()) {
            match self.repo_file(repo, &listed.path).await {
                Ok(file) => own.file = file,
                Err(refusal) => return Ok(Err(refusal)),
            }
            own.bytes = None;
        }
        Ok(Ok(files))
    }

    async fn configs_and_headers(&mut self, repo: &Repo, listed: &[(String, File)]) -> Files<H> {
        listed.iter().try_for_each(|(_, file)| admit(file.size.unwrap_or(0)))?;
        let mut files = Vec::new();
        for (name, File { path, size, sha256 }) in listed {
            let name = name.clone();
            let is_large = holds_weights(path) && size.is_some_and(|size| size > HEADER_BYTES);
            let stored = match sha256.as_ref().filter(|_| is_large) {
                Some(sha256) => self.transport.host.stored(sha256).await,
                None => None,
            };
            files.push(match stored {
                Some(file) => CheckpointFile { name, file, bytes: None },
                None if is_large => CheckpointFile { name, file: self.start_of(repo, path).await?, bytes: *size },
                None => CheckpointFile { name, file: self.repo_file(repo, path).await?, bytes: None },
            });
        }
        Ok(files)
    }

    async fn start_of(&mut self, repo: &Repo, path: &str) -> Result<H::File, Refusal> {
        let mut reply = self.transport.get(&self.resolve_url(repo, path), 0).await;
        // A firewall may pass the Hub and block its CDN.
        if matches!(reply, Err(Refusal::Blocked(_))) && self.turn_to_relay(repo).await.is_some() {
            reply = self.transport.get(&self.resolve_url(repo, path), 0).await;
        }
        match reply? {
            reply if reply.status == 200 => {
                self.transport.host.start(reply.body, HEADER_BYTES).await.ok_or_else(|| Refusal::Broken(path.into()))
            }
            reply => Err(Refusal::of_hub(&reply, path)),
        }
    }
}
