//! Why a model could not be fetched, and what to do about it.

use contract::LARGEST_MODEL_BYTES;
use contract::format::bytes;
use contract::protocol::UserError;
use contract::reports::Remedy;

use crate::host::Reply;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("Nothing could be fetched from {0}.")]
    Blocked(String),
    #[error("This repo is gated.")]
    Gated,
    #[error(
        "This repo is gated, and the token's account has no access. To measure the model, accept its terms on its Hub \
         page, or use a token that may read gated repos."
    )]
    GatedForToken,
    #[error("This repo has no ONNX file, and no safetensors with a config.json.")]
    NoOnnx,
    #[error(
        "This repo has no ONNX file, and its checkpoint is only in PyTorch's format. {}",
        data::checkpoints::PICKLE_ADVICE
    )]
    Pickle,
    /// With the converter's reason.
    #[error("Its checkpoint cannot be converted. {0}")]
    NotConverted(String, Option<Remedy>),
    #[error("The model takes {}, and a page can open {}. To measure it, choose a smaller file.", bytes(*.0), bytes(LARGEST_MODEL_BYTES))]
    TooLarge(u64),
    #[error("The repo was not found, or is private.")]
    NotFound,
    #[error("The Hub did not accept the access token.")]
    BadToken,
    #[error("The repo has no such revision. Name one of its branches, tags or commits, or leave the revision out.")]
    BadRevision,
    #[error("There is no file \"{0}\" there. Check the path, or choose another file.")]
    NoFile(String),
    #[error("The repo is disabled on the Hub. Choose another.")]
    Disabled,
    #[error("Too many requests came from this address. Try again in up to 5 minutes; a token raises the Hub's limit.")]
    RateLimited,
    #[error("Access was refused (HTTP {0}). Check that the link or the token is still valid.")]
    Forbidden(u16),
    #[error("The server answered with HTTP {0}. Try again later.")]
    Server(u16),
    #[error("The Hub refused, and said: \"{0}\".")]
    Said(String),
    #[error(
        "The server answered with a web page in place of \"{0}\", as a login screen or a maintenance notice does. \
         Open its address in a tab to see which, and try again."
    )]
    WebPage(String),
    #[error("The server's answer is not a Hub's. Check the hub parameter.")]
    NotAHub,
    #[error("The download of \"{0}\" kept breaking off. Check the connection, and load the model again.")]
    Broken(String),
    #[error("\"{0}\" arrived damaged: its size or SHA-256 is not the one listed. It was not kept; load it again.")]
    Damaged(String),
    #[error("The download could not be read back. {0}")]
    NoRoom(String),
}

impl UserError for Refusal {
    fn remedy(&self) -> Option<Remedy> {
        match self {
            Self::Blocked(_) => Some(Remedy::Unblock),
            Self::Forbidden(_) | Self::Server(_) | Self::Said(_) => Some(Remedy::LocalFile),
            Self::Gated => Some(Remedy::GatedAccess),
            Self::NoOnnx => Some(Remedy::ExportToOnnx),
            Self::NotConverted(_, remedy) => *remedy,
            Self::NotFound => Some(Remedy::IdOrToken),
            Self::BadToken => Some(Remedy::ValidToken),
            _ => None,
        }
    }
}

impl Refusal {
    /// The error code decides before the status. `path` is the file asked for.
    pub(crate) fn of_hub<Body>(reply: &Reply<Body>, path: &str) -> Self {
        let says = |words| reply.error_message.as_deref().is_some_and(|message| message.contains(words));
        match (reply.error_code.as_deref().unwrap_or_default(), reply.status) {
            ("GatedRepo", 403) => Self::GatedForToken,
            ("GatedRepo", _) => Self::Gated,
            ("RepoNotFound", _) => Self::NotFound,
            ("RevisionNotFound", _) => Self::BadRevision,
            ("EntryNotFound", _) => Self::NoFile(path.into()),
            (_, 401) if says("Invalid credentials") => Self::BadToken,
            (_, 401) => Self::NotFound,
            (_, 403) if says("disabled") => Self::Disabled,
            (_, 404) if path.is_empty() => Self::NotFound,
            (_, status) => match (Self::of_status(status, path), &reply.error_message) {
                (Self::Server(..500), Some(message)) => Self::Said(message.chars().take(300).collect()),
                (refusal, _) => refusal,
            },
        }
    }

    pub(crate) fn of_status(status: u16, path: &str) -> Self {
        match status {
            401 | 403 => Self::Forbidden(status),
            404 | 410 => Self::NoFile(path.into()),
            429 => Self::RateLimited,
            _ => Self::Server(status),
        }
    }

    /// Whether the page goes on to a simulated profile by itself.
    pub fn simulates(&self) -> bool {
        use Refusal::*;
        matches!(self, Blocked(_) | Gated | GatedForToken | NoOnnx | Pickle | NotConverted(..) | TooLarge(_))
    }

    /// Whether the error comes with a button that simulates. A mistyped id must not be simulated unasked.
    pub fn offers_simulation(&self) -> bool {
        self.is_outage() || matches!(self, Self::NotFound | Self::Disabled | Self::Forbidden(_))
    }

    /// Whether a token could be the cure.
    pub fn concerns_token(&self) -> bool {
        use Refusal::*;
        matches!(self, Gated | GatedForToken | NotFound | BadToken | RateLimited | Forbidden(_) | Said(_))
    }

    /// Whether it says nothing about the repo, so that another way to it is worth trying.
    pub fn is_outage(&self) -> bool {
        use Refusal::*;
        matches!(self, Blocked(_) | RateLimited | Server(_) | Said(_) | WebPage(_) | NotAHub | Broken(_))
    }
}
