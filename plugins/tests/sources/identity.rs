//! Which files a load takes, and which it has seen before.

use std::{fs, io::Write, time::SystemTime};

use crate::inbox::Inbox;

const NOTHING: [&str; 0] = [];

fn inbox(settings: &str) -> Inbox {
    Inbox::new(settings, "k: text, v: 'decimal(9,0)'")
}

#[test]
fn files_load_once_in_natural_order() {
    let mut inbox = inbox("delta: after\nfile: inbox/*.csv");
    inbox
        .put("d_10.CSV", "k,v\na,10\n")
        .put("d_2.csv", "k,v\na,2\n")
        .put(".d_3.csv", "?")
        .put("~$d.csv", "?");
    assert_eq!(inbox.load(), ["a|2", "a|10"]);
    assert_eq!(inbox.files(), ["inbox/d_2.csv", "inbox/d_10.CSV"]);
    inbox.put("d_2.csv", "k,v\na,2\n").load();
    assert_eq!(inbox.files(), NOTHING);

    inbox.put("aa.csv", "k,v\nb,1\n");
    fs::File::open(inbox.path("aa.csv")).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    assert_eq!(inbox.load(), ["b|1"]);
}

#[test]
fn new_content_under_an_old_name_and_time_is_new() {
    let mut inbox = inbox("delta: full");
    for value in [1, 2, 1] {
        inbox.put("s.csv", format!("k,v\na,{value}\n"));
        fs::File::open(inbox.path("s.csv")).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
        assert_eq!(inbox.load(), [format!("a|{value}")]);
    }
    assert_eq!(inbox.load(), NOTHING);
    inbox.selection = "k = 'a'".into();
    assert_eq!(inbox.load(), ["a|1"]);
}

#[test]
fn a_known_file_is_not_read_again() {
    let mut inbox = inbox("delta: after");
    inbox.put("d.csv", "k,v\na,1\n");
    // A stamp counts once it is too old to be shared with a later write.
    while inbox.marks.values().all(|mark| mark.contains(r#""stamp":null"#)) {
        inbox.marks.clear();
        inbox.load();
    }
    // Were the file read, its hash would no longer match.
    inbox.marks.values_mut().for_each(|mark| *mark = mark.replace(r#""hash":""#, r#""hash":"0"#));
    assert_eq!(inbox.load(), NOTHING);
    assert_eq!(inbox.put("d.csv", "k,v\na,1\n").load(), ["a|1"]);
}

#[test]
fn a_bad_file_holds_back_the_later_ones() {
    let mut inbox = inbox("delta: after");
    inbox
        .put("1.csv", "k,v\na,1\n")
        .put("2.csv", "k,v\na,?\n")
        .put("3.csv", "k,v\na,3\n")
        .refuses(&["2.csv"]);
    assert_eq!(inbox.rows(), ["a|1"]);
    assert_eq!(inbox.put("2.csv", "k,v\na,2\n").load(), ["a|2", "a|3"]);
}

#[test]
fn a_delta_file_that_grows_gives_its_added_rows() {
    let mut inbox = inbox("delta: additive");
    assert_eq!(inbox.put("d.csv", "k;v\na;1,0").load(), ["a|1"]);
    inbox.put("d.csv", "k;v\na;1,0\r\n").load();
    assert_eq!(inbox.files(), NOTHING);
    assert_eq!(
        inbox.put("d.csv", "k;v\na;1,0\r\nb;1.234\r\n").load(),
        ["b|1234"],
        "the old rows settle the new"
    );
    inbox.put("d.csv", "k;v\na;1,0\r\nb;1.234\r\nc;?\r\n").refuses(&["line 4"]);

    let mut full = self::inbox("delta: full");
    full.put("s.csv", "k,v\na,1\n").load();
    assert_eq!(full.put("s.csv", "k,v\na,1\nb,2\n").load(), ["a|1", "b|2"]);
}

#[test]
fn a_row_that_was_cut_short_must_be_replaced() {
    let mut inbox = inbox("delta: additive");
    inbox.put("d.csv", "k,v\n2,12").load();
    inbox.put("d.csv", "k,v\n2,1234\n").refuses(&["inbox/d.csv, line 2", "replace-request"]);
    assert_eq!(inbox.replace_with("d.csv").unwrap(), ["2|1234"]);
    assert_eq!(inbox.load(), NOTHING);

    assert_eq!(inbox.put("d.csv", "k,v\n2,1234\n3,5").load(), ["3|5"]);
    inbox.put("d.csv", "k,v\n2,1234\n3,56\n").refuses(&["replace-request"]);
    assert_eq!(inbox.replace_with("d.csv").unwrap(), ["3|56"], "the first request keeps its row");
    assert!(inbox.put("d.csv", "k,v\n2,9\n3,56\n").replace_with("d.csv").is_err());
}

#[test]
fn a_correction_is_not_loaded_again_from_the_inbox() {
    let mut inbox = inbox("delta: full");
    inbox.put("s_1.csv", "k,v\na,1\n").put("s_2.csv", "k,v\na,2\n").load();
    assert_eq!(inbox.put("../fixed.csv", "k,v\na,9\n").replace_with("../fixed.csv").unwrap(), ["a|9"]);
    assert_eq!(inbox.load(), NOTHING);
    assert_eq!(inbox.put("s_1.csv", "k,v\na,9\n").load(), NOTHING);
    assert_eq!(inbox.put("s_1.csv", "k,v\na,3\n").load(), ["a|3"]);
    assert_eq!(inbox.put("s_1.csv", "k,v\na,9\n").load(), ["a|9"]);
}

#[test]
fn the_same_bytes_under_a_new_name_need_a_decision() {
    let twice = |settings| {
        let mut inbox = inbox(settings);
        inbox.put("0.csv", "k,v\n").put("1.csv", "k,v\n").put("2.csv", "k,v\na,1\n").load();
        inbox.put("2.csv", "k,v\nb,2\n").load();
        inbox.put("3.csv", "k,v\na,1\n");
        inbox
    };
    twice("delta: after").refuses(&["inbox/3.csv", "inbox/2.csv", "replace-request", "duplicates"]);
    assert_eq!(twice("delta: full").load(), ["a|1"]);
    assert_eq!(twice("delta: after\nduplicates: load").load(), ["a|1"]);
    let mut skipping = twice("delta: after\nduplicates: skip");
    assert_eq!(skipping.load(), NOTHING);
    skipping.def = inbox("delta: after").def;
    assert_eq!(skipping.load(), NOTHING, "a skipped file stays known");
}

#[test]
fn a_rewritten_file_must_not_repeat_rows_that_add_up() {
    let rewritten = |settings, new: std::ops::Range<u32>| {
        let mut inbox = inbox(settings);
        inbox.put("d.csv", (0..1000).fold("k,v\n".to_owned(), |file, n| format!("{file}a,{n}\n"))).load();
        inbox.put("d.csv", new.rev().fold("v;k\n".to_owned(), |file, n| format!("{file}{n},0;a\n")));
        inbox
    };
    rewritten("delta: additive", 200..5000).refuses(&["repeats most", "replace-request"]);
    assert_eq!(rewritten("delta: additive", 800..1800).load().len(), 1000);
    assert_eq!(rewritten("delta: after", 0..1000).load().len(), 1000);
    assert_eq!(rewritten("delta: new\nduplicates: skip", 0..1000).load(), NOTHING);
}

#[test]
fn snapshots_with_different_names_need_parts() {
    let regions = |settings| {
        let mut inbox = inbox(settings);
        inbox.put("north.csv", "k,v\nn,1\n").put("south.csv", "k,v\ns,2\n");
        inbox
    };
    regions("delta: full").refuses(&["north.csv", "south.csv", "`parts"]);
    let mut each = regions("delta: full\nparts: false");
    each.load();
    assert_eq!(each.files().len(), 2);

    let mut inbox = regions("delta: full\nparts: true");
    assert_eq!((inbox.load(), inbox.files()), (vec!["n|1".into(), "s|2".into()], vec!["inbox/*"]));
    assert_eq!(inbox.load(), NOTHING);
    assert_eq!(inbox.put("south.csv", "k,v\ns,3\n").load(), ["n|1", "s|3"]);
    fs::remove_file(inbox.path("north.csv")).unwrap();
    assert_eq!(inbox.load(), ["s|3"]);

    let mut additive = regions("delta: additive\nparts: true");
    additive.load();
    additive.put("west.csv", "k,v\nw,3\n").refuses(&["north.csv repeats"]);
}

#[test]
fn a_file_that_changes_while_it_is_read_is_not_loaded() {
    let mut inbox = inbox("delta: after");
    let path = inbox.put("d.csv", "k,v\na,1\n").path("d.csv");
    inbox.while_reading =
        Box::new(move || fs::File::options().append(true).open(&path).unwrap().write_all(b"b,2\n").unwrap());
    inbox.refuses(&["d.csv changed while it was read"]);
    assert!(inbox.deliveries.is_empty() && inbox.marks.is_empty());
}

#[test]
fn only_a_full_source_needs_a_file() {
    assert_eq!(inbox("delta: after").load(), NOTHING);
    let mut full = inbox("file: inbox/${odd}.csv");
    full.put("s.csv", "k,v\na,1\n").refuses(&["no file matches inbox/*.csv", "optional"]);
    full.optional = true;
    assert_eq!(full.load(), NOTHING);
}

#[test]
fn a_delivery_can_be_repeated_while_its_rows_are_in_the_file() {
    let mut inbox = inbox("delta: after");
    inbox.put("d.csv", "k,v\na,1\n").load();
    let marks = inbox.deliveries[0].marks.clone();
    for (content, can) in [("k,v\na,1\n", true), ("k,v\na,1\nb,2\n", true), ("k,v\na,2\n", false)] {
        assert_eq!(inbox.put("d.csv", content).source().can_repeat(&marks), can, "{content}");
    }
}

#[test]
fn each_filter_remembers_what_it_has_loaded() {
    let mut inbox = inbox("delta: additive");
    let mut under = |selection: &str, content: &str| {
        inbox.selection = selection.into();
        inbox.put("d.csv", content).try_load().map(|rows| rows.len())
    };
    let (short, long) = ("k,v\na,1\nb,2\n", "k,v\na,1\nb,2\nc,3\n");
    assert_eq!(["a", "b", "a"].map(|selection| under(selection, short)), [Ok(2), Ok(2), Ok(0)]);
    assert_eq!(["a", "b", "a"].map(|selection| under(selection, long)), [Ok(1), Ok(1), Ok(0)]);
    for (selection, content) in [("", long), ("ac", long), ("ac", "k,v\nb,2\na,1\n")] {
        assert!(under(selection, content).unwrap_err().contains("filter overlaps"), "{selection}");
    }
    inbox.def = self::inbox("delta: additive\nduplicates: skip").def;
    inbox.refuses(&["filter overlaps", "`duplicates: load`"]);
    inbox.def = self::inbox("delta: additive\nduplicates: load").def;
    assert_eq!(inbox.load().len(), 2);
}

#[test]
fn a_file_that_was_renamed_and_has_grown_needs_a_decision() {
    for (name, is_rotated) in [("b.csv", false), ("b.csv", true), ("0.csv", true)] {
        let mut inbox = inbox("delta: additive");
        inbox.put("a.csv", "k,v\na,1\nb,2\n").load();
        fs::remove_file(inbox.path("a.csv")).unwrap();
        if is_rotated {
            inbox.put("a.csv", "k,v\n");
        }
        inbox.put(name, "k,v\na,1\nb,2\nc,3\n");
        for _ in 0..2 {
            inbox.refuses(&[&format!("{name} starts with all that inbox/a.csv had"), "its old rows"]);
        }
        assert_eq!(inbox.put(name, "k,v\nc,3\n").load(), ["c|3"]);
    }
    let mut inbox = inbox("delta: additive");
    inbox.put("1.csv", "k,v\na,1\n").load();
    assert_eq!(inbox.put("2.csv", "k,v\na,1\nb,2\n").load().len(), 2, "the first file is still there");
}

#[test]
fn a_longer_copy_of_a_file_that_is_still_there_needs_a_decision() {
    let rows = |count| format!("k,v\n{}", (0..count).map(|row| format!("k{row},1\n")).collect::<String>());
    let mut inbox = inbox("delta: additive");
    inbox.put("1.csv", rows(10)).load();
    inbox.put("2.csv", rows(12)).refuses(&["2.csv starts with all that inbox/1.csv had", "its old rows"]);
}

#[test]
fn content_that_comes_back_needs_a_decision_where_rows_add_up() {
    for (between, last) in [("k,v\n", "k,v\na,1\nb,2\n"), ("k,v\nz,9\n", "k,v\na,1\n")] {
        let returned = |settings| {
            let mut inbox = inbox(settings);
            inbox.put("d.csv", "k,v\na,1\n").load();
            inbox.put("d.csv", between).load();
            inbox.put("d.csv", last);
            inbox
        };
        returned("delta: new").refuses(&["d.csv starts with all that inbox/d.csv had", "duplicates"]);
        assert_eq!(returned("delta: new\nduplicates: load").load()[0], "a|1");
        assert_eq!(returned("delta: after").load()[0], "a|1");
    }
}
