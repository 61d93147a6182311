//! `[oidc]`.

use std::time::Instant;

use openidconnect::IssuerUrl;
use openidconnect::core::CoreProviderMetadata;
use parking_lot::Mutex;
use serde::{Deserialize, Deserializer, de};
use serde_json::{Map, Value};

use crate::listen::is_confidential;
use crate::settings::Secret;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Provider {
    #[serde(deserialize_with = "issuer")]
    pub(super) issuer: IssuerUrl,
    pub(super) client_id: String,
    pub(super) client_secret: Option<Secret>,
    /// Asked for beside `openid` and `email`.
    #[serde(default)]
    pub(super) scopes: Vec<String>,
    groups_claim: Option<String>,
    /// For a provider that has its own claim in place of `email_verified`.
    verified_claim: Option<String>,
    #[serde(default)]
    pub(super) groups: Vec<Group>,
    #[serde(skip)]
    pub(super) discovered: Mutex<Option<(Instant, Result<CoreProviderMetadata, String>)>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Group {
    name: String,
    /// Names, or `*`.
    projects: Vec<String>,
    #[serde(default)]
    roles: Vec<String>,
}

impl Provider {
    pub fn host(&self) -> &str {
        self.issuer.url().host_str().unwrap_or_default()
    }

    pub(super) fn groups_claim(&self) -> &str {
        self.groups_claim.as_deref().unwrap_or("groups")
    }

    /// What one set of claims says of its own address, if it says anything.
    pub(super) fn is_verified(&self, standard: Option<bool>, others: &Map<String, Value>) -> Option<bool> {
        let Some(name) = &self.verified_claim else { return standard };
        others.get(name).map(|value| *value == true && standard != Some(false)).or(standard)
    }

    /// `None` if none of the groups is admitted to the project.
    pub(super) fn roles(&self, project: &str, groups: &[String]) -> Option<Vec<String>> {
        let covers = |group: &Group| group.projects.iter().any(|name| name == "*" || name == project);
        let admitted = self.groups.iter().filter(|group| groups.contains(&group.name) && covers(group));
        admitted.map(|group| group.roles.clone()).reduce(|all, more| [all, more].concat())
    }
}

fn issuer<'de, D: Deserializer<'de>>(deserializer: D) -> Result<IssuerUrl, D::Error> {
    let url = IssuerUrl::new(String::deserialize(deserializer)?.trim().into()).ok();
    url.filter(|url| is_confidential(url.url())).ok_or_else(|| de::Error::custom("an issuer is an https:// URL"))
}
