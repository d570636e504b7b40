//! What `validate` says of projects as people write them.

use crate::{
    flow::{ORDERS, chain},
    harness::{Project, assert_has, repository},
};

#[test]
fn every_error_comes_at_once_with_its_place_and_none_follows_from_another() {
    let project = Project::new(
        "\
sources:
  files: {file: a.csv, fields: {k: text, n: integr}}
stores:
  orders: {like: files, key: [k]}
  parts:
    kye: [k]
    fields: {k: text, price: {type: decimal(15,2)}}
dtps:
  orders_in: {from: files, to: orders}
  parts_on: {from: parts, to: partz}
",
    );
    project.write(
        "chains/nightly.yml",
        "\
chains:
  nightly:
    shedule: 61 2 * * *
    steps:
      - lod: files
      - dtp: orders_in
        afer: [load_files]
      - activate: part
        timeout: 10
      - {id: a, noop: true, after: [b]}
      - {id: b, command: echo ${dat}}
",
    );
    insta::assert_snapshot!(project.fails(2, &["validate"]));
}

#[test]
fn faults_are_named_with_the_way_out() {
    let deep = format!("chains: {}", "[".repeat(100_000));
    let aliases: String =
        (1..12).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(9))).collect();
    let (aliases, large) = (format!("a0: &a0 [x]\n{aliases}"), "#".repeat(9 << 20));
    let nested: String = (0..20).map(|n| format!("  c{n}: {{steps: [chain: c{}]}}\n", n + 1)).collect();
    let nested = format!("chains:\n{nested}  c20: {{steps: [noop: true]}}");
    for (yaml, expected) in [
        ("chains:\n\tc: {}", &["c.yaml:2:", "tab"][..]),
        ("chains:\n  c:\n    schedule: */5 * * * *", &["c.yaml:3:", "put it in quotes"]),
        ("chains:\n  c:\n    steps: [noop: true]\n    steps: []", &["c.yaml:4:5", "repeated", "line 3"]),
        ("stores:\n  ORDERS: {}", &["c.yaml:2:3", "defined twice", "deltachain.yaml:5"]),
        ("stores:\n  files: {fields: {k: text}, key: [k]}", &["c.yaml:2:3", "`files`"]),
        ("chains:\n  c:\n    description:\u{a0}x\n    steps: []", &["c.yaml:4:", "no-break space"]),
        (
            "chains:\n  c:\n    steps:\n      - command: |\n          cat <<'E'\n          ${date}\n          E",
            &["c.yaml:4:", "<<E without quotes"],
        ),
        ("chians: {}", &["did you mean `chains`?"]),
        ("cluster: {scheduler: 'http://here'}", &["HOST:PORT"]),
        #[cfg(not(feature = "cluster"))]
        ("cluster: {scheduler: '127.0.0.1:1'}", &["without the `cluster` feature", "--features cluster"]),
        ("timezone: Berlin", &["c.yaml:1:1", "unknown time zone"]),
        ("chains: {c: {steps: [{load: files, dtp: orders_in}]}}", &["two types"]),
        ("chains: {c: {steps: [assert: SELECT x FROM orders]}}", &["c.yaml:1:22"]),
        ("chains: {c: {steps: [assert: SELECT count(*) FROM orders]}}", &["true or false"]),
        ("chains: {c: {steps: [wait: {fro: 5m}]}}", &["did you mean `for`?"]),
        ("chains: {c: {steps: [plugin: nope]}}", &["unknown plugin"]),
        ("chains: {c: {steps: [delete_previous: totals_in]}}", &["carries changes"]),
        ("chains: {c: {steps: [{delete: totals, filter: {k: a}}]}}", &["filtered `delete`"]),
        ("chains: {c: {steps: [chain: d]}, d: {steps: [chain: c]}}", &["c -> d -> c"]),
        ("chains: {c: {calendar: work, steps: [noop: true]}}", &["unknown calendar"]),
        ("chains: {c: {description: '${env.NOT_SET}', steps: [noop: true]}}", &["`NOT_SET` is not set"]),
        (
            "dtps: {all: {from: orders, to: totals, mode: full}}\nchains: {c: {steps: [dtp: all]}}",
            &["delete_previous: all"],
        ),
        ("notify: {n: {on: [fialed], command: x}}", &["did you mean `failed`?"]),
        (&deep, &["128 levels"]),
        (&aliases, &["aliases"]),
        (&large, &["8 MiB"]),
        (&nested, &["16 deep"]),
    ] {
        assert_has(&Project::new(ORDERS).write("chains/c.yaml", yaml).fails(2, &["validate"]), expected);
    }
}

#[test]
fn files_may_be_saved_with_a_bom_and_crlf_and_scalars_stay_as_typed() {
    let project = chain("").with_env("TRIES", "2");
    let yaml = "\u{feff}chains:
  C:
    params: {code: 0010, version: 1.10, flag: no}
    steps:
      - &shared {command: 'echo ${params.code} ${params.version} ${params.flag} >> out', retry: {times: '${env.TRIES}'}}
      - {<<: *shared, id: again}
      - activate: ORDERS
";
    project.write("chains/c.yaml", yaml.replace('\n', "\r\n"));
    assert_eq!(project.ok(&["validate"]), "ok: 1 source, 2 stores, 2 DTPs, 1 chain\n");
    assert_eq!(project.run("c").read("out"), "0010 1.10 no\n".repeat(2));
}

#[test]
fn bad_usage_exits_with_2() {
    let project = chain("\n    - noop: true");
    assert_has(&project.fails(2, &["run", "cc"]), &["did you mean `c`?"]);
    project.fails(2, &["run", "c", "--date", "tomorrow"]);
    project.fails(2, &["run", "c", "--param", "x=1"]);
    std::fs::remove_file(project.path("deltachain.yaml")).unwrap();
    project.fails(2, &["validate"]);
}

#[test]
fn query_writes_exact_json_and_refuses_to_change_anything() {
    let project = Project::new(ORDERS);
    let sql =
        "SELECT 12345678901234567890.10 AS d, NULL AS n, 'a\"b' AS t, DATE '2027-01-02' AS day, true AS b";
    let expected = "[\n{\"d\":12345678901234567890.10,\"n\":null,\"t\":\"a\\\"b\",\"day\":\"2027-01-02\",\"b\":true}\n]\n";
    assert_eq!(project.ok(&["query", sql, "--format", "json"]), expected);
    assert_eq!(project.ok(&["query", "SELECT * FROM orders", "--json"]), "[]\n");
    project.fails(1, &["query", "DROP TABLE orders"]);
    assert!(!project.path(".deltachain").exists());
}

/// The YAML blocks of each page are the files of one project.
#[test]
fn the_examples_in_the_manual_are_valid() {
    for page in ["projects", "chains", "operations"] {
        let text = std::fs::read_to_string(repository().join(format!("docs/{page}.md"))).unwrap();
        let project = Project::new("")
            .with_env("SMTP_PASSWORD", "secret")
            .with_env("CHAT_URL", "https://example.com/hook");
        let blocks: Vec<_> =
            text.split("```yaml\n").skip(1).map(|rest| rest.split_once("```").unwrap().0).collect();
        assert!(!blocks.is_empty(), "{page}");
        for (number, block) in blocks.iter().enumerate() {
            project.write(&format!("chains/{number}.yaml"), block);
        }
        project.write_program("plugins/line_count", "").ok(&["validate"]);
    }
}

#[test]
fn a_parameter_with_no_default_fits_any_type() {
    let project = Project::new(
        r#"
sources: {files: {file: inbox/a.csv, fields: {day: date, n: int}}}
stores: {s: {like: files, key: [day]}}
dtps: {d: {from: files, to: s, mode: full, filter: {day: "${params.day}"}}}
chains:
  c:
    params: {day: , n: , pause: }
    steps: [{load: files, filter: {n: "${params.n}"}}, wait: {for: "${params.pause}"}, dtp: d, activate: s]
"#,
    );
    project.deliver("a.csv", "day,n\n2027-01-01,1\n2027-01-02,1\n");
    project.ok(&["run", "c", "--param", "day=2027-01-02", "--param", "n=1", "--param", "pause=1ms"]);
    assert_eq!(project.query("SELECT day FROM s"), ["2027-01-02"]);
}

#[test]
fn a_password_that_yaml_cuts_apart_is_not_shown() {
    for settings in [
        "url: postgres://u:head,tail@h/db",
        "url: postgres://u:head,tail,tail@h:5432/db, slot: s",
        "url: postgres://u:head,tail@${env.HOME}/db",
        "url: postgres://u@h/db?password=head,tail",
        "url: postgres://u@h/db, password: head,tail",
        "password: head, tail, url: postgres://u@h/db",
        "url: postgres://u@h/db, password: head(,tail)",
        "url: postgres://u@h/db, password: head,tail${env.HOME}",
    ] {
        let output =
            Project::new(&format!("connections:\n  erp: {{{settings}}}")).call(&["validate", "--json"]);
        assert_has(&output.stderr, &["deltachain.yaml:2:", "put it in quotes", "***"]);
        assert!(!output.stderr.contains("not valid YAML"), "{}", output.stderr);
        let all = output.stdout + &output.stderr;
        assert!(!all.contains("head") && !all.contains("tail"), "{settings}\n{all}");
    }
}
