//! `sslmode` and the certificates of a URL, with the meaning that libpq gives them.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use engine::Problem;
use rustls::{
    ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
};
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Mode {
    Disable,
    #[default]
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

#[derive(Clone, Default)]
pub struct Tls {
    mode: Mode,
    /// Without it, the system's certificates are trusted.
    root: Option<PathBuf>,
    certificate: Option<PathBuf>,
    key: Option<PathBuf>,
}

impl Tls {
    /// Takes an option of the URL, if it is one of TLS.
    pub fn set(&mut self, key: &str, value: &str, folder: &Path) -> Result<bool, Problem> {
        match (key, value) {
            ("sslmode", "disable") => self.mode = Mode::Disable,
            ("sslmode", "allow" | "prefer") => self.mode = Mode::Prefer,
            ("sslmode", "require") => self.mode = Mode::Require,
            ("sslmode", "verify-ca") => self.mode = Mode::VerifyCa,
            ("sslmode", "verify-full") | ("sslrootcert", "system") => self.mode = Mode::VerifyFull,
            ("sslmode", _) => {
                return Err(Problem::new("the URL's `sslmode` is not known")
                    .help("write disable, allow, prefer, require, verify-ca or verify-full"));
            }
            ("sslrootcert", _) => self.root = Some(folder.join(value)),
            ("sslcert", _) => self.certificate = Some(folder.join(value)),
            ("sslkey", _) => self.key = Some(folder.join(value)),
            _ => return Ok(false),
        }
        Ok(true)
    }

    pub fn ssl_mode(&self) -> SslMode {
        match self.mode {
            Mode::Disable => SslMode::Disable,
            Mode::Prefer => SslMode::Prefer,
            Mode::Require | Mode::VerifyCa | Mode::VerifyFull => SslMode::Require,
        }
    }

    pub fn connector(&self) -> Result<MakeRustlsConnect, Box<dyn std::error::Error>> {
        let provider = crate::http::cryptography();
        let verifier: Arc<dyn ServerCertVerifier> = match &self.root {
            // Anyone can get a public certificate for some name, so with these the name is always checked.
            None if self.mode >= Mode::VerifyCa => {
                Arc::new(rustls_platform_verifier::Verifier::new(Arc::clone(&provider))?)
            }
            root => Arc::new(Verifier {
                trusted: root
                    .as_deref()
                    .filter(|_| self.mode >= Mode::Require)
                    .map(certificates)
                    .transpose()?,
                checks_name: self.mode == Mode::VerifyFull,
                algorithms: provider.signature_verification_algorithms,
            }),
        };
        let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
        let builder = builder.dangerous().with_custom_certificate_verifier(verifier);
        Ok(MakeRustlsConnect::new(match (&self.certificate, &self.key) {
            (None, None) => builder.with_no_client_auth(),
            (Some(certificate), Some(key)) => {
                let key = PrivateKeyDer::from_pem_file(key).map_err(|cause| unreadable(key, cause))?;
                builder.with_client_auth_cert(certificates(certificate)?, key)?
            }
            _ => return Err("`sslcert` and `sslkey` go together".into()),
        }))
    }
}

fn certificates(file: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    CertificateDer::pem_file_iter(file).and_then(Iterator::collect).map_err(|cause| unreadable(file, cause))
}

fn unreadable(file: &Path, cause: impl std::fmt::Display) -> String {
    format!("cannot read {}: {cause}", file.display())
}

#[derive(Debug)]
struct Verifier {
    /// `None` takes any certificate: the traffic is encrypted, and the server is not identified.
    trusted: Option<Vec<CertificateDer<'static>>>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

type Checked<T> = Result<T, rustls::Error>;

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        _: &[u8],
        now: UnixTime,
    ) -> Checked<ServerCertVerified> {
        if let Some(trusted) = &self.trusted {
            let parsed = ParsedCertificate::try_from(own)?;
            // A self-signed server is trusted by giving its own certificate as the root.
            if !trusted.contains(own) {
                let mut roots = RootCertStore::empty();
                roots.add_parsable_certificates(trusted.iter().cloned());
                verify_server_cert_signed_by_trust_anchor(
                    &parsed,
                    &roots,
                    intermediates,
                    now,
                    self.algorithms.all,
                )?;
            }
            if self.checks_name {
                verify_server_name(&parsed, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Checked<HandshakeSignatureValid> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Checked<HandshakeSignatureValid> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
