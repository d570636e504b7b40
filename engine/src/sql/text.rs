//! SQL as users write it, made ready for the parser: variables bound as values, names in lower case.

use std::collections::HashMap;

use datafusion::sql::{
    parser::{DFParser, DFParserBuilder, ParserInput, Statement},
    sqlparser::{
        ast::{self, ExprWithAlias},
        dialect::GenericDialect,
        keywords::Keyword,
        tokenizer::{Token, TokenWithSpan, Tokenizer},
    },
};
use itertools::Itertools;

use crate::{
    error::Result,
    problem::Problem,
    variables::{Literal, Piece, Template, Variables},
};

/// Each operator nests the tree one deeper, and trees are walked on the stack.
const MOST_OPERATORS: usize = 1000;
/// Stands for a variable while the text is cut into tokens.
const MARKER: &str = "$deltachain_variable_";

pub struct Text {
    tokens: Vec<TokenWithSpan>,
    /// How each name that follows `AS` was spelled, by its lower case.
    pub aliases: HashMap<String, String>,
}

/// A name as an SQL identifier.
pub fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

impl Text {
    pub fn bind(template: &Template, variables: &dyn Variables) -> Result<Self> {
        let (mut sql, mut values) = (String::new(), Vec::new());
        for piece in variables.expand(&template.0).map_err(Problem::new)? {
            match piece {
                Piece::Text(text) => sql += &text,
                Piece::Value(value) => {
                    let marker = format!("{MARKER}{}_", values.len());
                    sql += &marker;
                    values.push((marker, value));
                }
            }
        }
        Self::new(&sql, &values)
    }

    /// For SQL that has no variables.
    pub fn plain(sql: &str) -> Result<Self> {
        Self::new(sql, &[])
    }

    fn new(sql: &str, values: &[(String, Literal)]) -> Result<Self> {
        let tokens = Tokenizer::new(&GenericDialect, sql).tokenize_with_location();
        let tokens = tokens.map_err(|cause| Problem::new(format!("this is not valid SQL: {cause}")))?;
        let mut text = Self { tokens: Vec::new(), aliases: HashMap::new() };
        for TokenWithSpan { token, span } in tokens {
            let tokens = match token {
                Token::Whitespace(_) => Vec::new(),
                Token::Placeholder(marker) if marker.starts_with(MARKER) => {
                    let value =
                        values.iter().find(|(own, _)| *own == marker).ok_or_else(misplaced_variable)?;
                    literal(&value.1)
                }
                Token::SingleQuotedString(string) => {
                    vec![Token::SingleQuotedString(fill_in(&string, values))]
                }
                Token::Word(word) if word.value.contains(MARKER) => return Err(misplaced_variable().into()),
                Token::Word(mut word) => {
                    let lower = word.value.to_lowercase();
                    let spelling = std::mem::replace(&mut word.value, lower.clone());
                    let before = text.tokens.last().map(|before| &before.token);
                    if matches!(before, Some(Token::Word(before)) if before.keyword == Keyword::AS) {
                        text.aliases.insert(lower, spelling);
                    }
                    vec![Token::Word(word)]
                }
                other => vec![other],
            };
            text.tokens.extend(tokens.into_iter().map(|token| TokenWithSpan { token, span }));
        }
        if text.tokens.iter().filter(|token| nests(&token.token)).count() > MOST_OPERATORS {
            let problem = Problem::new(format!("this SQL has more than {MOST_OPERATORS} operators"));
            return Err(problem.help("use IN for a long list of values, or split it into views").into());
        }
        Ok(text)
    }

    /// Replaces each `qualifier.name` by the one name that `join` gives for it, if it gives one.
    pub fn join_names(&mut self, join: impl Fn(&str, &str) -> Option<String>) {
        let mut index = 0;
        while let Some([first, dot, second]) = self.tokens.get(index..index + 3) {
            if let (Token::Word(qualifier), Token::Period, Token::Word(name)) =
                (&first.token, &dot.token, &second.token)
                && let Some(joined) = join(&qualifier.value, &name.value)
            {
                let joined = TokenWithSpan { token: Token::make_word(&joined, Some('"')), span: first.span };
                self.tokens.splice(index..index + 3, [joined]);
            }
            index += 1;
        }
    }

    fn parser(&self) -> Result<DFParser<'static>> {
        Ok(DFParserBuilder::new(ParserInput::Tokens(self.tokens.clone())).build()?)
    }

    pub fn expression(&self) -> Result<ExprWithAlias> {
        match self.parser()?.parse_into_expr()? {
            ExprWithAlias { alias: Some(alias), .. } => {
                Err(Problem::new(format!("this is not valid SQL: an operator is missing before `{alias}`"))
                    .into())
            }
            expression => Ok(expression),
        }
    }

    /// Only a query, or the `EXPLAIN` of one, gets through.
    pub fn query(&self) -> Result<Statement> {
        fn reads_only(statement: &Statement) -> bool {
            match statement {
                Statement::Explain(explain) => reads_only(&explain.statement),
                Statement::Statement(statement) => matches!(**statement, ast::Statement::Query(_)),
                _ => false,
            }
        }
        let only = self.parser()?.parse_statements()?.into_iter().exactly_one().ok();
        let mut statement = only.filter(reads_only).ok_or_else(Self::not_read_only)?;
        if let Statement::Statement(statement) = &mut statement
            && let ast::Statement::Query(query) = &mut **statement
        {
            name_casts(query);
        }
        Ok(statement)
    }

    pub fn not_read_only() -> Problem {
        Problem::new("SQL is read-only here, and takes one SELECT")
            .help("data changes through chains and requests")
    }
}

/// DataFusion names a cast after its column, and then takes it for that column in `ORDER BY`.
fn name_casts(query: &mut ast::Query) {
    let (ast::SetExpr::Select(select), Some(_)) = (&mut *query.body, &query.order_by) else { return };
    for item in &mut select.projection {
        if let ast::SelectItem::UnnamedExpr(expr @ ast::Expr::Cast { .. }) = item {
            let alias = ast::Ident::with_quote('"', expr.to_string().to_lowercase());
            *item = ast::SelectItem::ExprWithAlias { expr: expr.clone(), alias };
        }
    }
}

fn misplaced_variable() -> Problem {
    Problem::new("a variable is a value, and cannot be part of a name")
        .help("set it apart with spaces, or put it in single quotes")
}

/// Writes the values of variables into a string literal. What they hold is not looked at again.
fn fill_in(string: &str, values: &[(String, Literal)]) -> String {
    let mut pieces = string.split(MARKER);
    let start = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(start, |filled, piece| {
        let value = piece
            .split_once('_')
            .and_then(|(index, rest)| Some((values.get(index.parse::<usize>().ok()?)?, rest)));
        value.map_or_else(
            || format!("{filled}{MARKER}{piece}"),
            |((_, value), rest)| format!("{filled}{value}{rest}"),
        )
    })
}

fn literal(value: &Literal) -> Vec<Token> {
    match value {
        Literal::Text(text) => vec![Token::SingleQuotedString(text.clone())],
        Literal::Int(number) => vec![Token::Number(number.to_string(), false)],
        Literal::Date(date) => vec![Token::make_keyword("DATE"), Token::SingleQuotedString(date.to_string())],
    }
}

fn nests(token: &Token) -> bool {
    use Keyword as K;
    match token {
        Token::Word(word) => {
            matches!(
                word.keyword,
                K::AND
                    | K::OR
                    | K::XOR
                    | K::IS
                    | K::IN
                    | K::LIKE
                    | K::ILIKE
                    | K::AT
                    | K::COLLATE
                    | K::UNION
                    | K::EXCEPT
                    | K::INTERSECT
                    | K::JOIN
                    | K::SELECT
            )
        }
        Token::Comma
        | Token::Period
        | Token::LParen
        | Token::RParen
        | Token::Number(..)
        | Token::SingleQuotedString(_) => false,
        _ => true,
    }
}
