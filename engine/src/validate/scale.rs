//! Resolves `storage` and `cluster`.

use crate::{
    context::Host,
    definition::Definitions,
    model::Model,
    problem::Problem,
    s3::Service,
    spread::ClusterSetting,
    storage::Shelf,
    variables::{Template, Variables},
};

/// Work with fewer rows is done sooner than it is handed out.
const MIN_ROWS: u64 = 50_000;

pub fn resolve(
    definitions: &Definitions,
    variables: &dyn Variables,
    host: &dyn Host,
    model: &mut Model,
    problems: &mut Vec<Problem>,
) {
    let mut settings = Settings { variables, problems };
    let storage = &definitions.storage;
    model.s3 = Service {
        endpoint: settings.read(&["storage", "endpoint"], storage.endpoint.as_ref(), |text| {
            Service::check_endpoint(text).map(|()| text.to_owned()).map_err(Problem::new)
        }),
        region: settings.read(&["storage", "region"], storage.region.as_ref(), |text| {
            match text.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_".contains(letter)) {
                true => Ok(text.to_owned()),
                false => Err(Problem::new(format!("`{text}` is not a region, such as eu-central-1"))),
            }
        }),
    };
    model.storage =
        settings.read(&["storage", "url"], storage.url.as_ref(), |url| Shelf::parse(url, &model.s3));

    let Some(cluster) = &definitions.cluster else { return };
    let scheduler = settings.read(&["cluster", "scheduler"], Some(&cluster.scheduler), scheduler);
    let min_rows = cluster.min_rows.unwrap_or(MIN_ROWS);
    model.cluster = scheduler.map(|scheduler| ClusterSetting { scheduler, min_rows });
    if host.cluster().is_none() {
        problems.push(without_cluster().under(&["cluster"]));
    }
}

pub fn without_cluster() -> Problem {
    Problem::new("this deltachain was built without the `cluster` feature")
        .help("in its source folder, run `cargo install --locked --path daemon --features cluster`")
}

fn scheduler(text: &str) -> Result<String, Problem> {
    let (host, port) = text.rsplit_once(':').unwrap_or_default();
    match url::Host::parse(host).is_ok() && port.parse::<std::num::NonZeroU16>().is_ok() {
        true => Ok(text.to_owned()),
        false => Err(Problem::new("a scheduler's address is HOST:PORT, such as 10.0.0.5:50050")
            .help("`deltachain cluster scheduler` prints it as it starts")),
    }
}

struct Settings<'a> {
    variables: &'a dyn Variables,
    problems: &'a mut Vec<Problem>,
}

impl Settings<'_> {
    fn read<T>(
        &mut self,
        path: &[&str],
        template: Option<&Template>,
        parse: impl FnOnce(&str) -> Result<T, Problem>,
    ) -> Option<T> {
        let read = |template: &Template| {
            if template.moves() {
                return Err(Problem::new("this setting is the same for every run")
                    .help("of the variables, it takes only ${env.NAME}"));
            }
            match template.text(self.variables).map_err(Problem::new)?.trim() {
                "" => Err(Problem::new("this setting is empty").help("give it a value, or remove it")),
                text => parse(text),
            }
        };
        read(template?).map_err(|problem| self.problems.push(problem.under(path))).ok()
    }
}
