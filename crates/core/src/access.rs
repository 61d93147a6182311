//! Signing in to the console, as the ledger records it. Links and sessions appear only as digests.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::Digest;

/// Stands as `by` on a member whom the provider's groups added or changed. No member can have this name.
pub const IDENTITY_PROVIDER: &str = "oidc:groups";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "step", rename_all = "snake_case")]
pub enum Access {
    /// A link was made that signs `person` in, once.
    Link {
        link: Digest,
        person: String,
        by: String,
        expires: Timestamp,
    },
    SignedIn {
        session: Digest,
        person: String,
        expires: Timestamp,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        link: Option<Digest>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        account: Option<ProviderAccount>,
    },
    SignedOut {
        session: Digest,
        person: String,
    },
}

/// Who someone is to an OpenID provider. Unlike an address, it is never given to another person.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProviderAccount {
    pub issuer: String,
    pub subject: String,
}

impl ProviderAccount {
    pub fn digest(&self) -> Digest {
        Digest::of_parts([self.issuer.as_bytes(), self.subject.as_bytes()])
    }
}

impl Access {
    /// The person whose act this is.
    pub fn by(&self) -> &str {
        let (Self::Link { by, .. } | Self::SignedIn { person: by, .. } | Self::SignedOut { person: by, .. }) = self;
        by
    }
}

impl fmt::Display for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Link { person, by, .. } => write!(f, "{by} made a sign-in link for {person}"),
            Self::SignedIn { person, account: Some(account), .. } => {
                write!(f, "{person} signed in through {}", account.issuer)
            }
            Self::SignedIn { person, link: Some(_), .. } => write!(f, "{person} signed in with a link"),
            Self::SignedIn { person, .. } => write!(f, "{person} signed in"),
            Self::SignedOut { person, .. } => write!(f, "{person} signed out"),
        }
    }
}
