//! The requests to the provider. Each call blocks.

use std::error::Error;
use std::io;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use assent_core::ProviderAccount;
use openidconnect::core::{
    CoreAuthenticationFlow, CoreClient, CoreClientAuthMethod, CoreGenderClaim, CoreProviderMetadata,
};
use openidconnect::{
    AuthType, AuthorizationCode, ClientId, ClientSecret, CsrfToken, EndpointMaybeSet, EndpointNotSet, EndpointSet,
    HttpRequest, HttpResponse, Nonce, OAuth2TokenResponse, PkceCodeChallenge, PkceCodeVerifier, RedirectUrl, Scope,
    TokenResponse, UserInfoClaims,
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use url::Url;

use super::Provider;
use crate::listen::is_confidential;

const TIMEOUT: Duration = Duration::from_secs(10);
/// Short, so that new keys are soon known; but anyone can start a sign-in, and must not flood the provider that way.
const DISCOVERY_LIFETIME: Duration = Duration::from_secs(5);
const ANSWER_LIMIT: u64 = 1 << 20;

type Client =
    CoreClient<EndpointSet, EndpointNotSet, EndpointNotSet, EndpointNotSet, EndpointMaybeSet, EndpointMaybeSet>;
type IdToken = openidconnect::IdToken<
    Others,
    CoreGenderClaim,
    openidconnect::core::CoreJweContentEncryptionAlgorithm,
    openidconnect::core::CoreJwsSigningAlgorithm,
>;

/// One attempt to sign in.
pub struct Flow {
    pub redirect: String,
    pub state: String,
    pub nonce: String,
    pub verifier: String,
}

pub struct Person {
    pub account: ProviderAccount,
    pub verified_email: Option<String>,
    pub groups: Vec<String>,
}

/// The claims that the standard does not name.
#[derive(Clone, Debug, Deserialize, Serialize)]
struct Others {
    #[serde(flatten)]
    claims: Map<String, Value>,
}

impl openidconnect::AdditionalClaims for Others {}

impl Provider {
    pub(super) fn authorization_url(&self, flow: Flow) -> Result<Url, String> {
        let Flow { redirect, state, nonce, verifier } = flow;
        let (client, verifier) = (self.client(redirect)?, PkceCodeVerifier::new(verifier));
        let request = client
            .authorize_url(CoreAuthenticationFlow::AuthorizationCode, || CsrfToken::new(state), || Nonce::new(nonce))
            .add_scope(Scope::new("email".into()))
            .add_scopes(self.scopes.iter().cloned().map(Scope::new))
            .set_pkce_challenge(PkceCodeChallenge::from_code_verifier_sha256(&verifier));
        Ok(request.url().0)
    }

    /// Trades the code for an ID token, and checks its signature, issuer, audience, expiry and nonce.
    pub(super) fn identify(&self, flow: Flow, code: String) -> Result<Person, String> {
        let client = self.client(flow.redirect)?;
        let request = client.exchange_code(AuthorizationCode::new(code)).map_err(causes)?;
        let tokens = request.set_pkce_verifier(PkceCodeVerifier::new(flow.verifier)).request(&send).map_err(causes)?;
        let token: IdToken = tokens.id_token().ok_or("it gave no ID token")?.to_string().parse().map_err(causes)?;
        let claims = token.claims(&client.id_token_verifier(), &Nonce::new(flow.nonce)).map_err(causes)?;
        let is_verified = self.is_verified(claims.email_verified(), &claims.additional_claims().claims);
        let mut email = claims.email().cloned().zip(is_verified);
        let mut groups = claims.additional_claims().claims.get(self.groups_claim()).cloned();
        // A provider may keep these out of the token.
        if (email.is_none() || (groups.is_none() && !self.groups.is_empty()))
            && let Ok(request) = client.user_info(tokens.access_token().clone(), Some(claims.subject().clone()))
        {
            let more: UserInfoClaims<Others, CoreGenderClaim> = request.request(&send).map_err(causes)?;
            let is_verified = self.is_verified(more.email_verified(), &more.additional_claims().claims);
            email = email.or(more.email().cloned().zip(is_verified));
            groups = groups.or(more.additional_claims().claims.get(self.groups_claim()).cloned());
        }
        let groups = match groups {
            Some(Value::Array(several)) => several,
            one => Vec::from_iter(one),
        };
        Ok(Person {
            account: ProviderAccount { issuer: claims.issuer().to_string(), subject: claims.subject().to_string() },
            verified_email: email.filter(|(_, is_verified)| *is_verified).map(|(email, _)| email.into()),
            groups: groups.iter().filter_map(Value::as_str).map(str::to_owned).collect(),
        })
    }

    fn client(&self, redirect: String) -> Result<Client, String> {
        let metadata = self.discover()?;
        let methods = metadata.token_endpoint_auth_methods_supported();
        let takes_basic = methods.is_none_or(|methods| methods.contains(&CoreClientAuthMethod::ClientSecretBasic));
        let secret = self.client_secret.as_ref().map(|secret| ClientSecret::new(secret.expose().into()));
        Ok(CoreClient::from_provider_metadata(metadata, ClientId::new(self.client_id.clone()), secret)
            .set_auth_type(if takes_basic { AuthType::BasicAuth } else { AuthType::RequestBody })
            .set_redirect_uri(RedirectUrl::new(redirect).map_err(causes)?))
    }

    fn discover(&self) -> Result<CoreProviderMetadata, String> {
        let mut known = self.discovered.lock();
        known.take_if(|(time, _)| time.elapsed() > DISCOVERY_LIFETIME);
        let fetch = || {
            let metadata = CoreProviderMetadata::discover(&self.issuer, &send).map_err(causes);
            (Instant::now(), metadata)
        };
        known.get_or_insert_with(fetch).1.clone()
    }
}

fn send(request: HttpRequest) -> io::Result<HttpResponse> {
    static CLIENT: LazyLock<assent_outbound::Client> = LazyLock::new(|| assent_outbound::client(TIMEOUT));
    if !Url::parse(&request.uri().to_string()).is_ok_and(|url| is_confidential(&url)) {
        return Err(io::Error::other(format!("{} is not an https:// address", request.uri())));
    }
    let answer = if request.body().is_empty() { CLIENT.run(request.map(drop)) } else { CLIENT.run(request) };
    let (head, body) = answer.map_err(io::Error::other)?.into_parts();
    let bytes = body.into_with_config().limit(ANSWER_LIMIT).read_to_vec().map_err(io::Error::other)?;
    Ok(HttpResponse::from_parts(head, bytes))
}

fn causes(error: impl Error + 'static) -> String {
    let chain = std::iter::successors(Some(&error as &dyn Error), |&error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
