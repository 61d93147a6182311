//! Which handler gets a request. A project's paths are served under `/p/NAME`, and the default project's also at `/`.

use axum::Router;
use axum::extract::{DefaultBodyLimit, FromRequestParts, Request, State};
use axum::http::header::AUTHORIZATION;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use tower::ServiceExt;

use crate::access::{self, Refusal, Visitor};
use crate::auth::Who;
use crate::input::BODY_LIMIT;
use crate::problem::{Problem, Result};
use crate::{App, Projects, api, console, operations, remote};

/// Paths for programs. They take no cookie, so they answer under any `Host`.
const FOR_PROGRAMS: [&str; 5] = ["/healthz", "/livez", "/readyz", "/metrics", "/openapi.json"];

pub struct Routes {
    projects: Projects,
    server_wide: Router,
}

impl Routes {
    pub fn new(projects: Projects) -> Self {
        let routes = access::routes().merge(console::assets()).merge(operations::routes());
        let server_wide =
            routes.fallback(|State(projects), request| async move { to_project(&projects, request).await });
        Self { server_wide: server_wide.with_state(projects.clone()), projects }
    }

    pub async fn answer(&self, request: Request) -> Response {
        let (front, path) = (self.projects.front(), split(request.uri().path()).1);
        let stopwatch = operations::Stopwatch::start(&self.projects, path);
        let is_api = path.starts_with("/v1/");
        let mut response = if is_api {
            to_project(&self.projects, request).await.into_response()
        } else if !FOR_PROGRAMS.contains(&path)
            && let Err(refusal) = access::check_host(front, request.headers())
        {
            refusal.into_response()
        } else {
            self.server_wide.clone().oneshot(request).await.into_response()
        };
        access::protect(response.headers_mut(), front, is_api);
        stopwatch.into_iter().for_each(|stopwatch| stopwatch.stop(response.status()));
        response
    }
}

pub fn of_project(app: App) -> Router {
    let routes = api::router().merge(remote::routes()).method_not_allowed_fallback(no_such_method);
    routes.merge(console::routes()).fallback(no_such_path).layer(DefaultBodyLimit::max(BODY_LIMIT)).with_state(app)
}

async fn to_project(projects: &Projects, mut request: Request) -> Result<Response> {
    let (name, path) = split(request.uri().path());
    let (_, router) = match projects.served(name.or(projects.default_name()).unwrap_or_default()).await {
        Err(missing) if name.is_none() && missing.status == StatusCode::NOT_FOUND => {
            if is_from_program(path, request.headers()) {
                return Err(Problem::not_found("this server has no default project; start the path with /p/NAME"));
            }
            return Ok(access::first_page(projects, request.into_parts().0).await);
        }
        Err(problem) if !is_from_program(path, request.headers()) => return Ok(Refusal::from(problem).into_response()),
        served => served?,
    };
    if name.is_some() {
        let query = request.uri().query().map(|query| format!("?{query}")).unwrap_or_default();
        *request.uri_mut() = Uri::try_from(format!("{path}{query}")).map_err(Problem::invalid)?;
    }
    Ok(router.oneshot(request).await.into_response())
}

/// The project that a path names, and the path within it.
pub fn split(path: &str) -> (Option<&str>, &str) {
    let Some(rest) = path.strip_prefix("/p/") else { return (None, path) };
    rest.find('/').map_or((Some(rest), "/"), |end| (Some(&rest[..end]), &rest[end..]))
}

/// A program gets its errors as JSON, and a person as a page.
fn is_from_program(path: &str, headers: &HeaderMap) -> bool {
    path.starts_with("/v1/") || FOR_PROGRAMS.contains(&path) || headers.contains_key(AUTHORIZATION)
}

async fn no_such_path(State(app): State<App>, request: Request) -> Response {
    let parts = &mut request.into_parts().0;
    if is_from_program(parts.uri.path(), &parts.headers) {
        let missing = |_| Problem::not_found("there is no such path; /openapi.json lists them");
        return Who::from_request_parts(parts, &app).await.map(missing).into_response();
    }
    Visitor::from_request_parts(parts, &app).await.map(|_| Refusal::no_such_page()).into_response()
}

async fn no_such_method(_: Who, method: Method) -> Problem {
    let detail = format!("this path takes no {method}; the Allow header says what it takes");
    Problem::new(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", detail)
}
