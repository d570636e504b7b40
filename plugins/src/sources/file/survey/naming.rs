//! What the name of a column suggests of its values.

const CODES: [&str; 9] = ["no", "nr", "num", "number", "key", "code", "sku", "doc", "order"];
const FIGURES: [&str; 8] = ["amount", "price", "quantity", "qty", "total", "count", "revenue", "cost"];
/// These count anywhere in a name, as in `GROSSAMOUNT`.
const MONEY_PARTS: [&str; 11] = [
    "amount", "price", "cost", "revenue", "salary", "balance", "discount", "subtotal", "betrag", "preis",
    "umsatz",
];
const MONEY_WORDS: [&str; 18] = [
    "amt", "fee", "tax", "vat", "net", "gross", "total", "sales", "profit", "paid", "wage", "eur", "usd",
    "gbp", "chf", "netwr", "dmbtr", "wrbtr",
];
/// Endings with which a name is only about money, as in `cost_center`.
const NO_MONEY: [&str; 14] = [
    "center", "centre", "group", "list", "type", "class", "level", "year", "date", "cents", "items", "units",
    "qty", "quantity",
];
/// Digits that may begin with a zero or a plus, though none has so far.
const NO_NUMBERS: [&str; 6] = ["phone", "fax", "postal", "postcode", "zip", "plz"];

fn words(name: &str) -> impl DoubleEndedIterator<Item = String> {
    name.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty()).map(str::to_lowercase)
}

pub fn sounds_like_a_code(name: &str) -> bool {
    let is_id = |word: &str| word == "id" || name.ends_with("ID") || name.ends_with("Id");
    words(name).next_back().is_some_and(|word| is_id(&word) || CODES.contains(&word.as_str()))
}

pub fn sounds_like_a_figure(name: &str) -> bool {
    words(name).any(|word| FIGURES.iter().any(|figure| word.ends_with(figure)) && word != "account")
}

pub fn sounds_like_money(name: &str) -> bool {
    let is_money = |word: String| {
        MONEY_WORDS.contains(&word.as_str()) || MONEY_PARTS.iter().any(|part| word.contains(part))
    };
    let is_other = |last: String| last == "count" || NO_MONEY.iter().any(|ending| last.ends_with(ending));
    words(name).any(is_money) && !sounds_like_a_code(name) && !words(name).next_back().is_some_and(is_other)
}

pub fn sounds_like_a_phone_or_postcode(name: &str) -> bool {
    let letters: String = words(name).collect();
    let stem = ["number", "code", "no", "nr"].iter().find_map(|ending| letters.strip_suffix(ending));
    NO_NUMBERS.iter().any(|kind| letters.ends_with(kind) || stem.is_some_and(|stem| stem.ends_with(kind)))
}
