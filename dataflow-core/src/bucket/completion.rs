//! S3 takes a condition with the request that completes a multipart upload, but `object_store` has no way to give one.
//! So the condition is added to that request on its way out. S3 does not need such a header to be signed.

use futures_util::future::BoxFuture;
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService, ReqwestConnector,
};
use reqwest::header::{IF_MATCH, IF_NONE_MATCH, InvalidHeaderValue};

use super::{Condition, Version};

tokio::task_local! {
    static CONDITION: Condition;
}

/// Runs `completion` under the `condition`, if its store was built with a [`ConditionalConnector`].
pub(super) async fn with_condition<F: Future>(condition: Condition, completion: F) -> F::Output {
    CONDITION.scope(condition, completion).await
}

#[derive(Debug)]
pub(super) struct ConditionalConnector;

impl HttpConnector for ConditionalConnector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(ConditionalService(ReqwestConnector::default().connect(options)?)))
    }
}

#[derive(Debug)]
struct ConditionalService(HttpClient);

impl HttpService for ConditionalService {
    fn call<'own: 'call, 'call>(
        &'own self,
        mut request: HttpRequest,
    ) -> BoxFuture<'call, Result<HttpResponse, HttpError>> {
        Box::pin(async move {
            add_condition(&mut request).map_err(|error| HttpError::new(HttpErrorKind::Unknown, error))?;
            self.0.execute(request).await
        })
    }
}

fn add_condition(request: &mut HttpRequest) -> Result<(), InvalidHeaderValue> {
    // The same task may also ask for credentials.
    if !request.uri().query().is_some_and(|query| query.starts_with("uploadId=")) {
        return Ok(());
    }
    match CONDITION.try_with(Condition::clone) {
        Ok(Condition::Absent) => request.headers_mut().insert(IF_NONE_MATCH, "*".parse()?),
        Ok(Condition::Is(Version { e_tag: Some(tag), .. })) => request.headers_mut().insert(IF_MATCH, tag.parse()?),
        _ => None,
    };
    Ok(())
}
