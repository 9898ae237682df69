//! Mangles operator names (5.1.3).

#[rustfmt::skip]
const OPERATORS: &[(&str, &str)] = &[
    ("new", "nw"), ("new[]", "na"), ("delete", "dl"), ("delete[]", "da"), ("co_await", "aw"),
    ("+", "pl"), ("-", "mi"), ("*", "ml"), ("/", "dv"), ("%", "rm"), ("&", "an"), ("|", "or"), ("^", "eo"),
    ("+=", "pL"), ("-=", "mI"), ("*=", "mL"), ("/=", "dV"), ("%=", "rM"), ("&=", "aN"), ("|=", "oR"), ("^=", "eO"),
    ("<<", "ls"), (">>", "rs"), ("<<=", "lS"), (">>=", "rS"), ("=", "aS"), ("~", "co"),
    ("==", "eq"), ("!=", "ne"), ("<", "lt"), (">", "gt"), ("<=", "le"), (">=", "ge"), ("<=>", "ss"),
    ("!", "nt"), ("&&", "aa"), ("||", "oo"), ("++", "pp"), ("--", "mm"),
    (",", "cm"), ("->*", "pm"), ("->", "pt"), ("()", "cl"), ("[]", "ix"),
];

const UNARY_OPERATORS: &[(&str, &str)] = &[("+", "ps"), ("-", "ng"), ("&", "ad"), ("*", "de")];

/// Returns the `<operator-name>` of the function `name`, or `None` if it is not an operator. `operand_count` includes
/// `this`.
pub(super) fn mangle_operator_name(name: &str, operand_count: usize) -> Option<String> {
    let spelling = name.strip_prefix("operator").filter(|_| !super::is_identifier(name))?.trim_start();
    if let Some(suffix) = spelling.strip_prefix("\"\"").map(str::trim_start) {
        return super::is_identifier(suffix).then(|| format!("li{}", super::tree::mangle_source_name(suffix)));
    }
    let unary_operators = if operand_count == 1 { UNARY_OPERATORS } else { &[] };
    let &(_, code) = unary_operators.iter().chain(OPERATORS).find(|&&(operator, _)| operator == spelling)?;
    Some(code.to_owned())
}
