//! The server that has the buckets, and the keys to it.

use std::{io, time::Duration};

use object_store::{
    BackoffConfig, ClientConfigKey, RetryConfig,
    aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey as Key},
};
use serde::{Deserialize, Serialize};

/// A server that refuses connections is given up after about five seconds, a silent one after a minute.
const RETRY: RetryConfig = RetryConfig {
    backoff: BackoffConfig {
        init_backoff: Duration::from_millis(100),
        max_backoff: Duration::from_secs(2),
        base: 3.,
    },
    max_retries: 7,
    retry_timeout: Duration::from_secs(45),
};

/// Each of these says where keys are to be had, if all of its settings are there.
const KEY_SOURCES: [&[Key]; 5] = [
    &[Key::AccessKeyId, Key::SecretAccessKey],
    &[Key::WebIdentityTokenFile, Key::RoleArn],
    &[Key::ContainerCredentialsRelativeUri],
    &[Key::ContainerCredentialsFullUri, Key::ContainerAuthorizationTokenFile],
    &[Key::MetadataEndpoint],
];

/// It holds no keys: each process takes its own from its environment, and with them whatever is not set here.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Service {
    pub endpoint: Option<String>,
    pub region: Option<String>,
}

impl Service {
    /// Gives the client, and the server's name for messages. It does not connect yet.
    pub(super) fn client(&self, bucket: &str) -> io::Result<(AmazonS3, String)> {
        let mut builder = AmazonS3Builder::from_env().with_bucket_name(bucket).with_retry(RETRY);
        for (key, value) in [(Key::S3Endpoint, &self.endpoint), (Key::Region, &self.region)] {
            if let Some(value) = value {
                builder = builder.with_config(key, value);
            }
        }
        // Left alone, the client would ask the cloud's metadata address, wherever it runs.
        if lacks_keys(&builder) {
            let cause = "there are no keys for S3; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY";
            return Err(io::Error::new(io::ErrorKind::PermissionDenied, cause));
        }
        let endpoint = [Key::S3Endpoint, Key::Endpoint].iter().find_map(|key| builder.get_config_value(key));
        if endpoint.as_ref().is_some_and(|endpoint| endpoint.starts_with("http://")) {
            builder = builder.with_config(Key::Client(ClientConfigKey::AllowHttp), "true");
        }
        // The client panics on what it cannot put in a URL or a header.
        let texts = [Key::S3Endpoint, Key::Endpoint, Key::Region, Key::AccessKeyId, Key::Token];
        let is_plain = |text: String| text.bytes().all(|byte| byte.is_ascii_graphic());
        if let Some(key) = texts.iter().find(|key| !builder.get_config_value(key).is_none_or(is_plain)) {
            let cause = format!("{} has a space or a line break in it", key.as_ref().to_uppercase());
            return Err(io::Error::new(io::ErrorKind::InvalidInput, cause));
        }
        if let Some(cause) = endpoint.as_deref().and_then(|endpoint| Self::check_endpoint(endpoint).err()) {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, cause));
        }
        let client = builder.build().map_err(io::Error::other)?;
        Ok((client, endpoint.unwrap_or_else(|| "Amazon S3".to_owned())))
    }

    pub(crate) fn check_endpoint(endpoint: &str) -> Result<(), &'static str> {
        match url::Url::parse(endpoint) {
            Ok(url) if !url.username().is_empty() || url.password().is_some() => {
                Err("the S3 endpoint holds a key; keys go in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
            }
            Ok(url) if ["http://", "https://"].iter().any(|scheme| endpoint.starts_with(scheme)) => url
                .query()
                .or(url.fragment())
                .map_or(Ok(()), |_| Err("the S3 endpoint cannot have a ? or a #")),
            _ => Err("the S3 endpoint must be a URL such as https://s3.example.com:9000"),
        }
    }
}

fn lacks_keys(builder: &AmazonS3Builder) -> bool {
    let is_set = |key: &Key| builder.get_config_value(key).is_some();
    // This setting has a value even where nobody gave it one.
    let is_public =
        builder.get_config_value(&Key::SkipSignature).is_some_and(|skip| skip.eq_ignore_ascii_case("true"));
    !is_public && !KEY_SOURCES.iter().any(|source| source.iter().all(is_set))
}

/// The keys in this process's environment, to keep out of logs.
pub fn secrets() -> impl Iterator<Item = String> {
    let names = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"];
    names.into_iter().filter_map(|name| std::env::var(name).ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_source_of_keys_counts() {
        let lacks = |keys: &[Key]| {
            lacks_keys(
                &keys.iter().fold(AmazonS3Builder::new(), |builder, key| builder.with_config(*key, "true")),
            )
        };
        for keys in
            [&[][..], &[Key::AccessKeyId], &[Key::WebIdentityTokenFile], &[Key::ContainerCredentialsFullUri]]
        {
            assert!(lacks(keys), "{keys:?}");
        }
        assert!(!lacks(&[Key::AccessKeyId, Key::SecretAccessKey]) && !lacks(&[Key::SkipSignature]));
    }
}
