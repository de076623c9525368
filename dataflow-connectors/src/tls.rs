//! What the connectors' TLS clients have in common.

use std::sync::Arc;

use dataflow_core::Cause;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

#[allow(deprecated, reason = "`ring` has no post-quantum key exchange, but needs no more than a C compiler")]
pub(crate) fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

/// The authorities in a PEM file, or else the system's.
pub(crate) fn roots(path: Option<&str>) -> Result<Vec<CertificateDer<'static>>, Cause> {
    path.map_or_else(|| Ok(rustls_native_certs::load_native_certs().certs), certificates)
}

pub(crate) fn certificates(path: &str) -> Result<Vec<CertificateDer<'static>>, Cause> {
    let all = CertificateDer::pem_file_iter(path).and_then(Iterator::collect);
    all.map_err(|error| format!("cannot read the certificates in `{path}`: {error}").into())
}
