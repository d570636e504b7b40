//! An alert as a mail.

use std::sync::Arc;

use chains::Problem;
use mail_send::{SmtpClientBuilder, mail_builder::MessageBuilder};
use plugins::http::is_this_machine;
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::ConfigVerifierExt;
use serde::Deserialize;
use ureq::http::Uri;

use super::{Message, TIMEOUT};

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Mail {
    smtp: Server,
    from: Address,
    to: Vec<Address>,
    user: Option<String>,
    password: Option<String>,
}

/// `HOST`, `HOST:PORT`, or the same behind `smtp://` or `smtps://`.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
struct Server {
    host: String,
    port: u16,
    /// TLS from the first byte, and not by STARTTLS.
    implicit_tls: bool,
}

impl TryFrom<String> for Server {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        const EXPECTED: &str =
            "`smtp` is HOST:PORT, maybe behind smtp:// or smtps://; a login goes under `user` and `password`";
        let url = if text.contains("://") { text.clone() } else { format!("smtp://{text}") };
        let url = url
            .parse::<Uri>()
            .ok()
            .filter(|url| matches!(url.scheme_str(), Some("smtp" | "smtps")) && !text.contains('@'));
        let url = url.ok_or(EXPECTED)?;
        let implicit_tls = url.scheme_str() == Some("smtps") || url.port_u16() == Some(465);
        let port = url.port_u16().unwrap_or(if implicit_tls { 465 } else { 25 });
        Ok(Self { host: url.host().ok_or(EXPECTED)?.to_owned(), port, implicit_tls })
    }
}

/// `ops@example.com` or `Ops <ops@example.com>`.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
struct Address {
    name: Option<String>,
    mailbox: String,
}

impl TryFrom<String> for Address {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let named = text.trim().strip_suffix('>').and_then(|text| text.rsplit_once('<'));
        let (name, mailbox) =
            named.map_or((None, text.trim()), |(name, mailbox)| (Some(name.trim().to_owned()), mailbox));
        if mailbox.matches('@').count() != 1
            || mailbox.contains([' ', ',', ';', '<', '>'])
            || text.contains(char::is_control)
        {
            return Err(format!("`{text}` is not one mail address; write several as a list"));
        }
        Ok(Self { name, mailbox: mailbox.to_owned() })
    }
}

impl Address {
    fn header(&self) -> mail_send::mail_builder::headers::address::Address<'_> {
        mail_send::mail_builder::headers::address::Address::new_address(self.name.as_deref(), &*self.mailbox)
    }
}

impl Mail {
    pub(super) fn check(&self) -> Result<(), Problem> {
        if self.to.is_empty() { Err(Problem::new("the mail goes to nobody").at("to")) } else { Ok(()) }
    }

    /// TLS is used wherever the server offers it, and a password leaves the machine only under TLS.
    pub(super) async fn send(&self, message: &Message) -> Result<(), String> {
        let Server { host, port, implicit_tls } = &self.smtp;
        let stays_here = is_this_machine(host) && !implicit_tls;
        // The system's certificates, among which a company's own are. Mail that stays here needs none.
        let tls = match stays_here {
            true => ClientConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()))
                .with_safe_default_protocol_versions()
                .map(|tls| tls.with_root_certificates(RootCertStore::empty()).with_no_client_auth()),
            false => ClientConfig::with_platform_verifier(),
        };
        let tls = tls.map_err(|cause| cause.to_string())?;
        let mut client =
            SmtpClientBuilder::new_with_tls_connector(host.as_str(), *port, Arc::new(tls).into())
                .implicit_tls(*implicit_tls)
                .timeout(TIMEOUT);
        if let Some(user) = &self.user {
            client = client.credentials((user.as_str(), self.password.as_deref().unwrap_or_default()));
        }
        let to: Vec<_> = self.to.iter().map(Address::header).collect();
        let mail = MessageBuilder::new()
            .from(self.from.header())
            .to(to)
            .subject(&*message.subject)
            .text_body(&*message.text);
        let deliver = async {
            if !stays_here {
                match client.connect().await {
                    Err(mail_send::Error::MissingStartTls) if self.user.is_none() => {}
                    connection => return connection?.send(mail).await,
                }
            }
            client.connect_plain().await?.send(mail).await
        };
        deliver
            .await
            .map(drop)
            .map_err(|cause| format!("cannot send the mail through {host}:{port}: {cause}"))
    }
}
