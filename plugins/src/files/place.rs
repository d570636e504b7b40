//! Reads a `file` setting.

use engine::{Piece, Problem, Template, Variables, s3::Address};
use glob::Pattern;

/// `file` as a glob. A variable's value is never a wildcard.
pub fn pattern(file: &Template, variables: &dyn Variables) -> Result<String, Problem> {
    let part = |piece| match piece {
        Piece::Text(text) => text,
        Piece::Value(value) => Pattern::escape(&value.to_string()),
    };
    let pattern: String = variables.expand(&file.0).map_err(Problem::new)?.into_iter().map(part).collect();
    match Pattern::new(&pattern) {
        Ok(_) => Ok(pattern),
        Err(cause) => Err(Problem::new(format!("`{}` is not a file pattern: {}", file.0, cause.msg))),
    }
}

/// Where on S3 a file or a pattern is, or `None` if it is on this machine.
pub fn address(file: &str) -> Result<Option<Address>, Problem> {
    let Some(address) = Address::parse(file).transpose()? else {
        // Taken for a path, it would name a folder such as `s3:`.
        let is_url = file.trim().split_once(':').is_some_and(|(scheme, rest)| {
            let is_word = scheme.len() > 1 && scheme.chars().all(|letter| letter.is_ascii_alphanumeric());
            scheme.eq_ignore_ascii_case("s3") || is_word && rest.starts_with("//")
        });
        let problem = || Problem::new("`file` is a path of this machine, or starts with s3://");
        return if is_url {
            Err(problem().help("write inbox/orders.csv or s3://BUCKET/orders.csv"))
        } else {
            Ok(None)
        };
    };
    if address.key.is_empty() || file.trim_end().ends_with('/') {
        return Err(Problem::new(format!("{address} is a bucket or a folder, and no file"))
            .help(format!("add a name, as in {address}/orders.csv")));
    }
    Ok(Some(address))
}

/// As [`address`], before a run: a parameter that has no value yet is taken to get one.
pub fn check_address(file: &Template, samples: &dyn Variables) -> Result<(), Problem> {
    let part = |piece| match piece {
        Piece::Text(text) => text,
        Piece::Value(value) => Some(value.to_string()).filter(|text| !text.is_empty()).unwrap_or("x".into()),
    };
    address(&samples.expand(&file.0).map_err(Problem::new)?.into_iter().map(part).collect::<String>())
        .map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_that_looks_like_a_url_is_a_path() {
        for path in ["inbox/a.csv", "/a/b://c", "a_12:30.csv", "s3/a.csv"] {
            assert_eq!(address(path).unwrap(), None, "{path}");
        }
        for bad in [
            "s3:/b/a",
            "S3:b",
            "s3a://b/a",
            "https://b/a",
            "s3://b",
            "s3://b/in/",
            "s3://b*/a",
            "s3://b/a//c",
        ] {
            assert!(address(bad).is_err(), "{bad}");
        }
        assert_eq!(address("S3://b/in/*.csv").unwrap().unwrap().to_string(), "s3://b/in/*.csv");
    }
}
