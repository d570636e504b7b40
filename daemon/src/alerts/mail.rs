//! An alert as a mail.

use std::{fmt::Display, sync::Arc, time::Duration};

use chains::Problem;
use mail_send::{
    Error, SmtpClient, SmtpClientBuilder, mail_builder::MessageBuilder, smtp::message::Parameters,
};
use plugins::http::{cryptography, is_this_machine};
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::ConfigVerifierExt;
use serde::Deserialize;
use tokio::io::{AsyncRead, AsyncWrite};
use ureq::http::Uri;

use super::{Message, TIMEOUT};

const FAREWELL: Duration = Duration::from_secs(1);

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
        let (name, mailbox) = named.map_or((None, text.trim()), |(name, mailbox)| {
            (Some(name.trim().trim_matches('"').to_owned()), mailbox)
        });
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

    /// Returns a line for each recipient whom the server refused for good, while it took the mail for others.
    pub(super) async fn send(&self, message: &Message) -> Result<Vec<String>, String> {
        let Server { host, port, .. } = &self.smtp;
        let failed = |cause: &dyn Display| format!("cannot send the mail through {host}:{port}: {cause}");
        let to: Vec<_> = self.to.iter().map(Address::header).collect();
        let mail = MessageBuilder::new().from(self.from.header()).to(to).subject(&*message.subject);
        let mail = mail.text_body(&*message.text).write_to_vec().map_err(|cause| failed(&cause))?;
        self.deliver(&mail).await.map_err(|error| match error {
            Error::MissingStartTls => failed(&"it offers no TLS, without which no password is sent"),
            error => failed(&error),
        })
    }

    /// Another machine gets TLS wherever it offers it, and a password only so. This one gets TLS if it insists.
    async fn deliver(&self, mail: &[u8]) -> Result<Vec<String>, Error> {
        if is_this_machine(&self.smtp.host) && !self.smtp.implicit_tls {
            match self.in_plain_text(mail).await {
                Err(error) if asks_for_tls(&error) => {
                    return match self.under_tls(mail).await {
                        Err(Error::MissingStartTls) => Err(error),
                        result => result,
                    };
                }
                result => return result,
            }
        }
        match self.under_tls(mail).await {
            Err(Error::MissingStartTls) if self.user.is_none() => self.in_plain_text(mail).await,
            result => result,
        }
    }

    async fn under_tls(&self, mail: &[u8]) -> Result<Vec<String>, Error> {
        // The system's certificates, among which a company's own are.
        let client = self.client(ClientConfig::with_platform_verifier())?;
        self.hand_over(client.connect().await?, mail).await
    }

    async fn in_plain_text(&self, mail: &[u8]) -> Result<Vec<String>, Error> {
        // The system need not have certificates for this.
        let unused = ClientConfig::builder_with_provider(cryptography())
            .with_safe_default_protocol_versions()
            .map(|tls| tls.with_root_certificates(RootCertStore::empty()).with_no_client_auth());
        self.hand_over(self.client(unused)?.connect_plain().await?, mail).await
    }

    fn client(&self, tls: Result<ClientConfig, rustls::Error>) -> Result<SmtpClientBuilder<&str>, Error> {
        let Server { host, port, implicit_tls } = &self.smtp;
        let tls = Arc::new(tls.map_err(|cause| Error::Tls(cause.into()))?);
        let client = SmtpClientBuilder::new_with_tls_connector(host.as_str(), *port, tls.into())
            .implicit_tls(*implicit_tls)
            .timeout(TIMEOUT);
        Ok(match &self.user {
            Some(user) => client.credentials((user.as_str(), self.password.as_deref().unwrap_or_default())),
            None => client,
        })
    }

    /// A mailbox that is gone must not keep the alert from the others.
    async fn hand_over(
        &self,
        mut server: SmtpClient<impl AsyncRead + AsyncWrite + Unpin>,
        mail: &[u8],
    ) -> Result<Vec<String>, Error> {
        server.mail_from(&self.from.mailbox, &Parameters::new()).await?;
        let mut refused = Vec::new();
        for Address { mailbox, .. } in &self.to {
            match server.rcpt_to(mailbox, &Parameters::new()).await {
                Err(Error::UnexpectedReply(reply))
                    if reply.code >= 500 && refused.len() + 1 < self.to.len() =>
                {
                    refused.push(format!("the server refuses {mailbox}: {} {}", reply.code, reply.message));
                }
                result => result?,
            }
        }
        server.data(mail).await?;
        // The mail is taken, however the farewell goes.
        let _ = tokio::time::timeout(FAREWELL, server.quit()).await;
        Ok(refused)
    }
}

/// Such a server offers no login, or answers 530 or 538, until it has TLS.
fn asks_for_tls(error: &Error) -> bool {
    match error {
        Error::UnexpectedReply(reply) | Error::AuthenticationFailed(reply) => matches!(reply.code, 530 | 538),
        error => matches!(error, Error::UnsupportedAuthMechanism),
    }
}
