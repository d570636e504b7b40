use super::hub;
use crate::harness::assert_has;

#[test]
fn validate_names_the_way_out() {
    for (destination, dtp, message) in [
        ("", "", "must name one place"),
        ("file: a.csv, connection: db, table: t", "", "must name one place"),
        ("connection: nowhere, table: t", "", "no connection `nowhere`"),
        ("file: a.xlsx", "", "CSV, JSON Lines or Parquet"),
        ("file: 'a_*.csv'", "", "not the name of one file"),
        ("file: a.parquet, separator: ';'", "", "`separator` has no meaning in a parquet file"),
        ("file: a.csv, key: [x]", "", "no field `x`"),
        ("file: a.csv", "transform: {recordmode: k}", "would be there twice"),
        ("file: a.csv", "transform: {x: nothing}", "no field `nothing`"),
        ("connection: db, table: t, fields: {v: int}", "", "needs a `key`"),
        ("connection: db, table: t, key: [v]", "", "coarser"),
    ] {
        assert_has(
            &hub(destination, dtp).ends_with(2, "validate"),
            &[message, "deltachain.yaml:", "1 error"],
        );
    }
}

#[test]
fn a_destination_is_no_store() {
    for (old, new, message) in [
        ("{dtp: export}", "{activate: out}", "is a destination, not a store"),
        ("from: src, to: s", "from: out, to: s", "is a destination"),
        ("  out: {", "  s: {file: b.csv}\n  out: {", "defined twice"),
        ("  out: {", "  two: {file: a.csv, like: s}\n  out: {", "the same place"),
        ("  export: {from", "  all: {from: s, to: out, mode: full}\n  export: {from", "both full and delta"),
    ] {
        assert_has(&hub("file: a.csv", "").redefine(old, new).ends_with(2, "validate"), &[message]);
    }
}

#[test]
#[cfg(not(feature = "delta-lake"))]
fn a_binary_without_delta_lake_says_how_to_get_it() {
    assert_has(
        &hub("delta_lake: lake", "").ends_with(2, "validate"),
        &["without Delta Lake", "--features delta-lake"],
    );
}
