//! A command as users write it, made into a program with arguments. Variables stay values throughout.

use std::{fmt, path::Path, process::Command};

use chains::{Piece, Problem, Template, Variables};
use serde::{
    Deserialize, Deserializer,
    de::{Error, SeqAccess, Visitor, value::SeqAccessDeserializer},
};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum CommandLine {
    Shell(String),
    /// A program and its arguments, with no shell between.
    Words(Vec<Template>),
}

impl CommandLine {
    /// To be run in `root`.
    pub fn command(&self, root: &Path, variables: &Variables) -> Result<Command, Problem> {
        let mut command = match self {
            Self::Shell(line) => shell(line, variables)?,
            Self::Words(words) => {
                let words =
                    words.iter().map(|word| variables.text(&word.0)).collect::<Result<Vec<_>, _>>()?;
                let (program, arguments) =
                    words.split_first().ok_or_else(|| Problem::new("the command is empty"))?;
                let mut command =
                    Command::new(if program.contains('/') { root.join(program) } else { program.into() });
                command.args(arguments);
                command
            }
        };
        command.current_dir(root);
        Ok(command)
    }
}

/// Each variable becomes a reference to the environment, which the shell expands and never parses.
fn shell(line: &str, variables: &Variables) -> Result<Command, Problem> {
    if line.trim().is_empty() {
        return Err(Problem::new("the command is empty"));
    }
    let (mut command, mut script, mut quoting) = (Command::new("/bin/sh"), String::new(), Quoting::default());
    for (number, piece) in Piece::split(line)?.into_iter().enumerate() {
        match piece {
            Piece::Text(text) => {
                quoting.read(text);
                script += text;
            }
            Piece::Variable(variable) if belongs_to_shell(variable, line) => {
                script += &format!("${{{variable}}}")
            }
            Piece::Variable(variable) => {
                let (name, value) = (format!("DELTACHAIN_VALUE_{number}"), variables.resolve(variable)?);
                // `${V+"$V"}` is one word outside quotes, inside double quotes and in a here-document.
                script += &match value {
                    _ if quoting.open == Some('\'') => format!("'\"${name}\"'"),
                    chains::Value::Text(_) => format!("${{{name}+\"${name}\"}}"),
                    _ => format!("${{{name}}}"),
                };
                command.env(name, value.to_string());
            }
        }
    }
    command.arg("-c").arg(script);
    Ok(command)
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

/// Follows a shell line far enough to know whether it is inside single quotes. A wrong guess garbles a
/// value but cannot make code of it.
#[derive(Default)]
struct Quoting {
    open: Option<char>,
    /// What was open outside each `(`.
    outer: Vec<Option<char>>,
    in_comment: bool,
    in_document: bool,
    last: Option<char>,
}

impl Quoting {
    fn read(&mut self, text: &str) {
        let mut chars = text.chars();
        while let Some(c) = chars.next() {
            match (self.open, c) {
                _ if self.in_document => {}
                _ if self.in_comment => self.in_comment = c != '\n',
                (Some(open), _) if c == open => self.open = None,
                (Some('\''), _) => {}
                (_, '\\') => drop(chars.next()),
                (None, '\'' | '"') => self.open = Some(c),
                (None, '#') => self.in_comment = self.last.is_none_or(char::is_whitespace),
                (None, '<') => self.in_document = self.last == Some('<'),
                (_, '(') if self.open.is_none() || self.last == Some('$') => {
                    self.outer.push(self.open.take())
                }
                (None, ')') => self.open = self.outer.pop().flatten(),
                _ => {}
            }
            self.last = Some(c);
        }
    }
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

    #[test]
    fn a_value_is_one_word_wherever_it_stands() {
        let value = "a  'b' \"c\" $(echo no) `echo no` *";
        let plain = Variables::plain(chains::RunId(7), "2027-01-02".parse().unwrap());
        let variables = Variables { params: [("x".into(), value.into())].into(), ..plain };
        for (line, expected) in [
            ("printf '<%s>' ${params.x}", format!("<{value}>")),
            ("printf '<%s>' \"it's ${params.x}\"", format!("<it's {value}>")),
            ("printf '<%s>' 'is ${params.x}!'", format!("<is {value}!>")),
            ("# don't\nprintf '<%s>' \"$(printf %s '${params.x}')\"", format!("<{value}>")),
            ("cat <<END\n'${params.x}'\nEND", format!("'{value}'\n")),
            ("for f in 1; do echo ${f} $((${run} + 1)) ${date:%d} ${NOPE:-z}; done", "1 8 02 z\n".to_owned()),
        ] {
            let output = shell(line, &variables).unwrap().output().unwrap();
            assert_eq!(String::from_utf8_lossy(&output.stdout), expected, "{line}");
        }
        assert!(shell("echo ${dat}", &variables).is_err());
    }
}
