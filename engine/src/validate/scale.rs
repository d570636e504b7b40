//! Resolves `storage`.

use crate::{
    definition::Definitions,
    model::Model,
    problem::Problem,
    s3::Service,
    variables::{Template, Variables},
};

pub fn resolve(
    definitions: &Definitions,
    variables: &dyn Variables,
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
