//! A command as users write it, made into a program with arguments. Variables stay values throughout.

mod place;

use std::{fmt, path::Path, process::Command};

use chains::{Piece, Problem, Template, Variables};
use place::Role;
use serde::{
    Deserialize, Deserializer,
    de::{Error, SeqAccess, Visitor, value::SeqAccessDeserializer},
};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum CommandLine {
    Shell(String),
    /// A program and its arguments. Where that is a shell, its script is treated as a line.
    Words(Vec<Template>),
}

impl CommandLine {
    /// To be run in `root`.
    pub fn command(&self, root: &Path, variables: &Variables) -> Result<Command, Problem> {
        let (mut words, mut values) = (Vec::new(), Vec::new());
        match self {
            Self::Shell(line) if line.trim().is_empty() => {}
            Self::Shell(line) => {
                words = vec!["/bin/sh".into(), "-c".into(), script(line, variables, &mut values)?]
            }
            Self::Words(written) => {
                for Template(word) in written {
                    let (role, known) = (Role::after(&words), values.len());
                    words.push(match role {
                        Role::Argument => variables.text(word)?,
                        Role::Script | Role::Code => script(word, variables, &mut values)?,
                    });
                    if role == Role::Code && values.len() > known {
                        return Err(place::read_as_code());
                    }
                }
            }
        }
        let (program, arguments) = words.split_first().ok_or_else(|| Problem::new("the command is empty"))?;
        let mut command =
            Command::new(if program.contains('/') { root.join(program) } else { program.into() });
        command.args(arguments).envs(values).current_dir(root);
        Ok(command)
    }
}

/// Each variable becomes a reference to the environment, which the shell expands and never parses.
/// What the environment must hold for that is added to `values`.
fn script(line: &str, variables: &Variables, values: &mut Vec<(String, String)>) -> Result<String, Problem> {
    let mut script = String::new();
    for piece in Piece::split(line)? {
        match piece {
            Piece::Text(text) => script += text,
            Piece::Variable(variable) if belongs_to_shell(variable, line) => {
                script += &format!("${{{variable}}}")
            }
            Piece::Variable(variable) => {
                let (name, value) =
                    (format!("DELTACHAIN_VALUE_{}", values.len()), variables.resolve(variable)?);
                script += &place::reference(&script, &name, &value)?;
                values.push((name, value.to_string()));
            }
        }
    }
    Ok(script)
}

/// `${HOME}`, `${1}`, or `${f}` where the line has an `f` of its own. Anything else may be a slip for ours.
fn belongs_to_shell(variable: &str, line: &str) -> bool {
    let in_name = |c: char| c.is_alphanumeric() || c == '_';
    let name = variable.split(|c| !in_name(c)).next().unwrap_or_default();
    let has_default = variable[name.len()..].starts_with(":-");
    let mut words = line.split(|c: char| !in_name(c) && c != '{');
    !Variables::claims(variable)
        && (!name.contains(char::is_lowercase) || has_default || words.any(|word| word == name))
}

impl fmt::Display for CommandLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Shell(line) => f.write_str(line.trim()),
            Self::Words(words) => {
                f.write_str(&words.iter().map(|word| word.0.as_str()).collect::<Vec<_>>().join(" "))
            }
        }
    }
}

impl<'de> Deserialize<'de> for CommandLine {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Forms;

        impl<'de> Visitor<'de> for Forms {
            type Value = CommandLine;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a shell line, or a list of a program and its arguments")
            }

            fn visit_newtype_struct<D: Deserializer<'de>>(self, raw: D) -> Result<CommandLine, D::Error> {
                raw.deserialize_any(self)
            }

            fn visit_str<E: Error>(self, line: &str) -> Result<CommandLine, E> {
                Ok(CommandLine::Shell(line.to_owned()))
            }

            fn visit_seq<A: SeqAccess<'de>>(self, words: A) -> Result<CommandLine, A::Error> {
                Vec::deserialize(SeqAccessDeserializer::new(words)).map(CommandLine::Words)
            }
        }

        deserializer.deserialize_newtype_struct("Template", Forms)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const VALUE: &str = "a  'b' \"c\" $(echo no) `echo no` *";

    fn line(text: &str) -> CommandLine {
        CommandLine::Shell(text.to_owned())
    }

    fn list(words: &[&str]) -> CommandLine {
        CommandLine::Words(words.iter().map(|&word| Template(word.to_owned())).collect())
    }

    fn prepare(line: &CommandLine) -> Result<Command, Problem> {
        let plain = Variables::plain(chains::RunId(7), "2027-01-02".parse().unwrap());
        line.command(Path::new("/"), &Variables { params: [("x".into(), VALUE.into())].into(), ..plain })
    }

    #[test]
    fn a_value_is_one_word_wherever_it_stands() {
        for (line, expected) in [
            (line("printf '<%s>' ${params.x}"), "<@>"),
            (line("printf '<%s>' \"it's ${params.x}\""), "<it's @>"),
            (line("printf '<%s>' 'is ${params.x}!'"), "<is @!>"),
            (line("# don't\nprintf '<%s>' \"$(printf %s '${params.x}')\""), "<@>"),
            (line("cat <<END\n'${params.x}'\nEND"), "'@'\n"),
            (line("cat <<'END'\nit's\nEND\nprintf %s '${params.x}'"), "it's\n@"),
            (line("for f in 1; do echo ${f} $((${run} + 1)) ${date:%d} ${NOPE:-z}; done"), "1 8 02 z\n"),
            (line("sh -c 'printf %s, ${params.x} \"${params.x}\"'"), "@,@,"),
            (line("true && A=1 /bin/sh -ec \"printf %s, '${params.x}' ${params.x}\""), "@,@,"),
            (line("sh -c \"sh -c 'printf %s ${params.x}'\""), "@"),
            (line("sh -c 'printf %s \"$1\"' sh ${params.x}"), "@"),
            (list(&["sh", "-c", "printf %s ${params.x}"]), "@"),
            (list(&["env", "sh", "-o", "nounset", "-c", "printf %s '${params.x}'"]), "@"),
            (list(&["nice", "sh", "-c", "printf %s \"$1\"", "sh", "${params.x}"]), "@"),
        ] {
            let output = prepare(&line).unwrap().output().unwrap();
            assert_eq!(String::from_utf8_lossy(&output.stdout), expected.replace('@', VALUE), "{line}");
        }
    }

    #[test]
    fn a_variable_that_cannot_stay_a_value_is_refused() {
        for (line, expected) in [
            (line("echo ${dat}"), "unknown variable"),
            (line("cat <<'E'\n${params.x}\nE"), "quoted here-document"),
            (list(&["bash", "-c", "cat <<-\\E | wc\n${date}\nE"]), "quoted here-document"),
            (line("bash -s <<E\necho ${params.x}\nE"), "as code"),
            (line("eval echo ${params.x}"), "as code"),
            (line("sudo -u x zsh -c 'echo ${params.x}'"), "as code"),
            (list(&["docker", "exec", "db", "ksh", "-c", "echo ${params.x}"]), "as code"),
            (line("echo $((1 + ${params.x}))"), "whole number"),
        ] {
            assert!(prepare(&line).unwrap_err().message.contains(expected), "{line}");
        }
    }
}
