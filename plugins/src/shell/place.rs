//! Where in a shell script a variable stands, and how the shell is told to fetch its value there.

use std::{iter::Peekable, str::Chars};

use chains::{Problem, Value};

const SHELLS: [&str; 7] = ["sh", "bash", "dash", "zsh", "ksh", "mksh", "ash"];
/// What may stand before a program without taking its environment away.
const PREFIXES: [&str; 13] =
    ["if", "then", "elif", "else", "while", "until", "do", "!", "{", "exec", "time", "env", "nohup"];
const AS_ARGUMENT: &str = "pass it as an argument, as in: sh -c 'echo \"$1\"' sh ${params.x}";

/// What a command makes of its next word.
#[derive(PartialEq, Eq)]
pub enum Role {
    Argument,
    /// The script of a shell that has our environment.
    Script,
    /// Code that no environment of ours is sure to reach, as behind `sudo` or `docker exec`.
    Code,
}

impl Role {
    pub fn after(words: &[String]) -> Self {
        let words = from_program(words);
        let is_option = |pair: &[String]| {
            pair[1].starts_with(['-', '+'])
                || (pair[0].starts_with(['-', '+']) && pair[0].ends_with(['o', 'O']))
        };
        let is_c = |word: &String| word.starts_with('-') && !word.starts_with("--") && word.contains('c');
        let wants_script =
            |shell: &usize| words[*shell..].windows(2).all(is_option) && words[*shell..].iter().any(is_c);
        match words.iter().rposition(|word| is_shell(word)).filter(wants_script) {
            Some(0) => Self::Script,
            Some(_) => Self::Code,
            None if words.first().is_some_and(|program| program == "eval") => Self::Code,
            None if words.iter().any(|word| word == "su") && words.last().is_some_and(is_c) => Self::Code,
            None => Self::Argument,
        }
    }
}

fn from_program(words: &[String]) -> &[String] {
    let is_prefix = |word: &&String| PREFIXES.contains(&file_name(word)) || word.contains('=');
    &words[words.iter().take_while(is_prefix).count()..]
}

fn is_shell(word: &str) -> bool {
    SHELLS.contains(&file_name(word))
}

fn file_name(word: &str) -> &str {
    word.rsplit('/').next().unwrap_or(word)
}

pub fn read_as_code() -> Problem {
    Problem::new("a shell would read this variable's value as code").help(AS_ARGUMENT)
}

/// The text that, behind `before`, stands for the environment variable `name`, which holds `value`.
pub fn reference(before: &str, name: &str, value: &Value) -> Result<String, Problem> {
    let Place { level, document, .. } = Place::behind(before);
    // `${V+"$V"}` is one word outside quotes, inside double quotes and in a here-document.
    let word = match value {
        Value::Text(_) => format!("${{{name}+\"${name}\"}}"),
        _ => format!("${{{name}}}"),
    };
    match document {
        Some(Document { is_script: true, .. }) => return Err(read_as_code()),
        Some(Document { quoted: true, end, .. }) => {
            return Err(Problem::new("a variable cannot be passed into a quoted here-document").help(
                format!("write <<{end} without quotes, or give the variable to the program as an argument"),
            ));
        }
        Some(_) => return Ok(word),
        None => {}
    }
    if level.arithmetic {
        // Some shells run the commands that a value holds here.
        let not_a_number = |_| Problem::new("a variable inside `$((…))` must be a whole number");
        return value.to_string().parse::<i64>().map(|_| format!("${{{name}}}")).map_err(not_a_number);
    }
    Ok(match (Role::after(&level.words), level.quote) {
        (Role::Code, _) => return Err(read_as_code()),
        (Role::Argument, Some('\'')) => format!("'\"${name}\"'"),
        (Role::Argument, _) => word,
        (Role::Script, quote) => {
            let inner = reference(&level.word.unwrap_or_default(), name, value)?.replace('\'', r"'\''");
            let quote = String::from_iter(quote);
            format!("{quote}'{inner}'{quote}")
        }
    })
}

/// The state of a shell that has read the beginning of a script.
#[derive(Default)]
struct Place {
    level: Level,
    /// The levels around it, one for each open `(` or backquote.
    outer: Vec<Level>,
    /// The here-documents that begin on the next line.
    announced: Vec<Document>,
    /// The here-document that has begun and not ended.
    document: Option<Document>,
}

#[derive(Default)]
struct Level {
    quote: Option<char>,
    /// The finished words of the current command, without their quotes.
    words: Vec<String>,
    word: Option<String>,
    backquoted: bool,
    arithmetic: bool,
}

struct Document {
    end: String,
    quoted: bool,
    /// It is the input of a shell that has no script besides.
    is_script: bool,
}

impl Place {
    fn behind(script: &str) -> Self {
        let (mut place, mut chars, mut last) = (Self::default(), script.chars().peekable(), ' ');
        while let Some(c) = chars.next() {
            place.read(last, c, &mut chars);
            last = c;
        }
        place
    }

    fn read(&mut self, last: char, c: char, rest: &mut Peekable<Chars>) {
        let level = &mut self.level;
        match (level.quote, c) {
            (Some(quote), _) if c == quote => level.quote = None,
            (Some('\''), _) => level.push(c),
            (quote, '\\') => match rest.next_if(|&next| quote.is_none() || "$`\"\\\n".contains(next)) {
                Some('\n') => {}
                escaped => level.push(escaped.unwrap_or(c)),
            },
            (None, '`') if level.backquoted => self.leave(),
            (_, '`') => self.enter(Level { backquoted: true, ..Level::default() }),
            (quote, '(') if quote.is_none() || last == '$' => {
                let arithmetic = last == '(' || (level.arithmetic && last != '$');
                self.enter(Level { arithmetic, ..Level::default() });
            }
            (Some(_), _) => level.push(c),
            (None, ')') => self.leave(),
            (None, _) if level.arithmetic => {}
            (None, '\'' | '"') => {
                (level.quote, level.word) = (Some(c), level.word.take().or(Some(String::new())))
            }
            (None, '#') if level.word.is_none() => while rest.next_if(|&next| next != '\n').is_some() {},
            (None, '<') if last == '<' && rest.next_if_eq(&'<').is_none() => self.announce(rest),
            (None, ' ' | '\t' | '<' | '>') => level.words.extend(level.word.take()),
            (None, '\n' | ';' | '&' | '|') => {
                (level.words, level.word) = (Vec::new(), None);
                if c == '\n' {
                    self.pass_documents(rest);
                }
            }
            (None, _) => level.push(c),
        }
    }

    fn enter(&mut self, level: Level) {
        self.outer.push(std::mem::replace(&mut self.level, level));
    }

    /// A `)` with no `(` ends a pattern of `case`.
    fn leave(&mut self) {
        self.level = self.outer.pop().unwrap_or_default();
    }

    fn announce(&mut self, rest: &mut Peekable<Chars>) {
        rest.next_if_eq(&'-');
        while rest.next_if(|c| " \t".contains(*c)).is_some() {}
        let written: String = std::iter::from_fn(|| rest.next_if(|c| !" \t\n;&|<>)".contains(*c))).collect();
        let end = written.replace(['\'', '"', '\\'], "");
        let program = self.level.words.iter().rfind(|word| !word.starts_with('-'));
        let is_script = program.is_some_and(|program| is_shell(program));
        self.announced.push(Document { quoted: end != written, end, is_script });
    }

    fn pass_documents(&mut self, rest: &mut Peekable<Chars>) {
        for document in std::mem::take(&mut self.announced) {
            loop {
                let line: String = std::iter::from_fn(|| rest.next_if(|&c| c != '\n')).collect();
                if rest.next().is_none() {
                    self.document = Some(document);
                    return;
                }
                if line.trim_start_matches('\t') == document.end {
                    break;
                }
            }
        }
    }
}

impl Level {
    fn push(&mut self, c: char) {
        self.word.get_or_insert_default().push(c);
    }
}
