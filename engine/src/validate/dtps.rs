//! The rules that keep a DTP from loading wrong figures.

use std::{collections::HashSet, sync::Arc};

use datafusion::logical_expr::{BinaryExpr, Cast, Expr, Operator};
use itertools::Itertools;

use super::check_renames;
use crate::{
    context::Context,
    definition::{Definitions, Init, Read, RequestChoice, StoreType, UpdateRule},
    dtp::Program,
    model::{Dtp, Flow, Model},
    problem::Problem,
    query::Planner,
    selection::Selection,
    table::{Kind, Table},
};

/// Adds the DTPs whose ends are known, and that close no circle.
pub fn resolve(definitions: &Definitions, model: &mut Model, problems: &mut Vec<Problem>) {
    let mut seen = HashSet::new();
    for (name, def) in &definitions.dtps {
        let mut note =
            |problem: Problem, key: &[&str]| problems.push(problem.under(key).under(&["dtps", name]));
        if !seen.insert(name.to_lowercase()) {
            note(
                Problem::new(format!("the DTP `{name}` is defined twice"))
                    .help("names match in any letter case"),
                &[],
            );
            continue;
        }
        let source = model.table(&def.from).cloned().map_err(|problem| note(problem, &["from"]));
        let target = model.target(&def.to).cloned().map_err(|problem| note(problem, &["to"]));
        let (Ok(source), Ok(target)) = (source, target) else { continue };
        let dtp = Dtp { name: name.clone(), def: def.clone(), source, target, flow: Flow::default() };
        match path(model, &dtp.target, &dtp.source, &mut HashSet::new()).filter(|_| passes_on(&dtp)) {
            Some(path) => {
                let circle = [&dtp.source.name].into_iter().chain(path.iter().rev()).join(" -> ");
                note(
                    Problem::new(format!("data would flow in a circle: {circle}"))
                        .help("a delta cannot feed its own source"),
                    &[],
                );
            }
            None => drop(model.dtps.insert(name.to_lowercase(), dtp)),
        }
    }
    let flows = model.dtps().map(|dtp| model.flow(dtp)).collect_vec();
    model.dtps.values_mut().zip(flows).for_each(|(dtp, flow)| dtp.flow = flow);
    let renames =
        definitions.dtps.iter().map(|(name, def)| (vec!["dtps", name.as_str()], def.renamed_from.as_ref()));
    check_renames(renames, |name| seen.contains(name), problems);
}

/// Whether what reaches its source goes on through it.
fn passes_on(dtp: &Dtp) -> bool {
    dtp.is_delta() || dtp.source.delivers()
}

/// The tables on a way from `from` to `to`, backwards.
fn path(model: &Model, from: &Table, to: &Table, seen: &mut HashSet<String>) -> Option<Vec<String>> {
    let mut path = if from.name == to.name {
        Vec::new()
    } else if seen.insert(from.name.clone()) {
        model
            .dtps_from(&from.name)
            .filter(|dtp| passes_on(dtp))
            .find_map(|dtp| path(model, &dtp.target, to, seen))?
    } else {
        return None;
    };
    path.push(from.name.clone());
    Some(path)
}

pub fn check(context: Context<'_>, all: &mut Vec<Problem>) {
    let mut deltas: Vec<(&Dtp, Selection)> = Vec::new();
    // A table with no fields has a problem of its own.
    for dtp in
        context.model.dtps().filter(|dtp| !dtp.source.fields.is_empty() && !dtp.target.fields.is_empty())
    {
        let mut problems = settings(dtp);
        problems.extend(images(dtp));
        match compile(context, dtp) {
            Ok(program) if dtp.cancels() => problems.extend(cancelling(dtp, &program)),
            Ok(_) => {}
            Err(faults) => problems.extend(faults),
        }
        if let Some(selection) = selection(context, dtp, &mut problems).filter(|_| dtp.is_delta()) {
            let siblings = deltas.iter().filter(|(other, _)| {
                other.source.name == dtp.source.name && other.target.name == dtp.target.name
            });
            problems.extend(
                siblings.filter_map(|(other, theirs)| sibling(dtp, other, theirs.overlaps(&selection))),
            );
            deltas.push((dtp, selection));
        }
        all.extend(problems.into_iter().map(|problem| problem.under(&["dtps", &dtp.name])));
    }
}

pub(super) fn compile(context: Context<'_>, dtp: &Dtp) -> Result<Program, Vec<Problem>> {
    let looked_up = dtp.def.lookup.iter().map(|(alias, lookup)| {
        let store = context.model.store(&lookup.store).and_then(|store| match store {
            _ if store.key.is_empty() || store.inventory.is_some() => {
                Err(Problem::new(format!("`{}` cannot be looked up", store.name))
                    .help("a lookup needs a store with a key that is no inventory"))
            }
            _ if store.name == dtp.target.name && dtp.follows_log() => {
                Err(Problem::new("a delta from a store cannot look up its own target")
                    .help("each run would correct the one before"))
            }
            _ => Ok(Arc::clone(store)),
        });
        store.map_err(|problem| problem.under(&["lookup", alias, "store"]))
    });
    let (looked_up, problems): (Vec<_>, Vec<_>) = looked_up.partition_result();
    if problems.is_empty() {
        Program::compile(dtp, (&dtp.source, &dtp.target), &looked_up, context.variables, chrono::Utc::now())
    } else {
        Err(problems)
    }
}

/// What the DTP's filter selects on every day: its conditions that do not move.
fn selection(context: Context<'_>, dtp: &Dtp, problems: &mut Vec<Problem>) -> Option<Selection> {
    let mut fixed = Some(Selection::default());
    for (field, condition) in &dtp.def.filter {
        match Planner::without_data(context)
            .selection(&[(field.clone(), condition.clone())].into(), &dtp.source)
        {
            Ok(_) if condition.moves() => {}
            Ok(selection) => fixed = fixed.map(|fixed| fixed.and(&selection)),
            Err(error) => {
                let problem = Problem::from(error);
                problems.push(if problem.path.is_empty() {
                    problem.under(&["filter", field])
                } else {
                    problem
                });
                fixed = None;
            }
        }
    }
    fixed
}

fn sibling(dtp: &Dtp, other: &Dtp, overlaps: bool) -> Option<Problem> {
    let pair = format!(
        "the delta DTPs `{}` and `{}` both go from `{}` to `{}`",
        other.name, dtp.name, dtp.source.name, dtp.target.name
    );
    if overlaps {
        return Some(
            Problem::new(format!("{pair}, and their filters may overlap"))
                .help("give them filters with no value in common; `where` does not count"),
        );
    }
    let lags = [dtp, other].iter().any(|dtp| dtp.def.requests != RequestChoice::All);
    (lags && dtp.follows_log() && !dtp.sums() && !dtp.appends()).then(|| {
        Problem::new(format!("{pair}, so one could overwrite the other's rows with older ones"))
            .help("use `requests: all` in both")
    })
}

/// Settings that would do nothing, or cannot work, for this kind of DTP.
fn settings(dtp: &Dtp) -> Vec<Problem> {
    let (def, source, delta) = (&dtp.def, &dtp.source, dtp.is_delta());
    let only_delta = "only a delta DTP has a position; remove it, or `mode: full`";
    let only_stack = "it goes with `errors: stack_red` or `stack_green`";
    let reads_log = def.read == Some(Read::Changelog);
    let faults = [
        ("once", def.once && !delta, only_delta),
        ("init", def.init != Init::WithData && !delta, only_delta),
        ("requests", def.requests == RequestChoice::One && !delta, only_delta),
        (
            "requests",
            def.requests != RequestChoice::All && !delta && !source.delivers(),
            "a full read of a store is one request",
        ),
        (
            "read",
            def.read.is_some() && (source.delivers() || source.kind == Kind::View),
            "only a standard store, a datamart or a direct store has several tables to read",
        ),
        ("read", reads_log && !source.logs(), "this store has no change log"),
        ("read", def.read == Some(Read::Archive) && delta, "an archive has no deltas; use `mode: full`"),
        ("max_errors", def.max_errors.is_some() && !def.errors.stacks(), only_stack),
        ("package_size", def.package_size == Some(0), "a package has at least one row"),
    ];
    let faults = faults.into_iter().filter(|(_, applies, _)| *applies);
    let mut problems = faults
        .map(|(key, _, help)| {
            Problem::new(format!("`{key}` does not fit DTP `{}`", dtp.name)).help(help).under(&[key])
        })
        .collect_vec();

    if source.inventory.is_some() {
        let problem = Problem::new(format!(
            "`{}` is an inventory, whose rows only mean something together",
            source.name
        ));
        problems.push(
            problem
                .help("define a view with the stock that you need, and read it with `mode: full`")
                .under(&["from"]),
        );
    } else if delta && !source.delivers() && !source.logs() {
        let what = if source.kind == Kind::View { "a view" } else { "a direct store" };
        let problem = Problem::new(format!(
            "DTP `{}` is a delta from `{}`, but {what} has no deltas",
            dtp.name, source.name
        ));
        problems.push(problem.help("use `mode: full`").under(&["from"]));
    }
    if delta && dtp.filter_moves() && !def.once {
        let problem = Problem::new(format!("DTP `{}` is a delta with a moving filter", dtp.name));
        problems.push(
            problem
                .help(
                    "rows outside today's filter would never be fetched: use `mode: full`, or say \
                     `once: true` if that is meant",
                )
                .under(&["filter"]),
        );
    }
    problems
}

/// Whether the images that the DTP carries fit its update rules.
fn images(dtp: &Dtp) -> Option<Problem> {
    let (name, source, target) = (&dtp.name, &dtp.source.name, &dtp.target.name);
    if dtp.flow.after_images && dtp.sums() {
        let problem = format!(
            "DTP `{name}` would add up after images\n`{source}` sends whole rows, so each \
             change would be counted again."
        );
        return Some(
            Problem::new(problem)
                .help(format!("load it into a standard store first, and feed `{target}` from there")),
        );
    }
    (dtp.flow.additive && !dtp.sums() && !dtp.appends()).then(|| {
        Problem::new(format!(
            "DTP `{name}` would overwrite with additive images\n`{source}` sends \
             differences, so only the last would count."
        ))
        .help(format!("set the key figures to `sum` under `update`, or make `{target}` a datamart"))
    })
}

/// What would keep an X or R image from undoing exactly what its row once did.
fn cancelling(dtp: &Dtp, program: &Program) -> Vec<Problem> {
    let cannot = |what: String, help: &str| {
        Problem::new(format!("DTP `{}` must take earlier rows back when they change, {what}", dtp.name))
            .help(help)
    };
    let full = "use `mode: full` with `delete_previous`, or a view";
    let mut problems = Vec::new();
    for (field, _) in
        dtp.def.update.iter().filter(|(_, rule)| matches!(rule, UpdateRule::Min | UpdateRule::Max))
    {
        problems.push(cannot("which `min` and `max` cannot do".to_owned(), full).under(&["update", field]));
    }
    let moving = dtp.def.expressions().filter(|(_, template)| template.moves()).map(|(path, _)| path);
    for path in moving.chain(dtp.filter_moves().then(|| vec!["filter".to_owned()])) {
        problems
            .push(Problem { path, ..cannot("but a variable has another value by then".to_owned(), full) });
    }
    for expression in program.expressions().filter(|expression| expression.is_volatile) {
        problems.push(cannot(
            format!(
                "but `{}` is volatile, and has another value by then",
                expression.written.human_display()
            ),
            full,
        ));
    }
    if !dtp.def.lookup.is_empty() && !dtp.follows_log() {
        let help = format!(
            "load `{}` into a standard store first, and look up on the way from there",
            dtp.source.name
        );
        problems
            .push(cannot("but its lookup may find another row by then".to_owned(), &help).under(&["lookup"]));
    }
    if dtp.follows_log() && !dtp.sums() && !dtp.target.is(StoreType::Staging) {
        let mut kept = HashSet::new();
        program.key_outputs().iter().for_each(|output| told_apart(&output.value.written, &mut kept));
        let key = dtp.source.key.iter().map(|&index| &dtp.source.fields[index]);
        let lost = key
            .filter(|field| !kept.contains(field.name.as_str()) && !is_fixed(dtp, &field.name))
            .map(|field| &field.spelling)
            .join(", ");
        if !lost.is_empty() {
            let help =
                format!("add {lost} to the key of `{}`, or sum with `update` or a datamart", dtp.target.name);
            problems.push(cannot(
                format!("but it overwrites under a key that is coarser than that of `{}`", dtp.source.name),
                &help,
            ));
        }
    }
    problems
}

/// Whether the filter lets only one value of a field through.
fn is_fixed(dtp: &Dtp, field: &str) -> bool {
    use crate::definition::ConditionDef;
    dtp.def.filter.iter().any(|(name, condition)| {
        name.to_lowercase() == field && matches!(condition, ConditionDef::Value(_) | ConditionDef::Null)
    })
}

/// Collects the fields whose values stay distinct in `expr`.
fn told_apart<'a>(expr: &'a Expr, fields: &mut HashSet<&'a str>) {
    const KEEPING: [&str; 12] = [
        "concat",
        "concat_ws",
        "lpad",
        "rpad",
        "upper",
        "lower",
        "btrim",
        "ltrim",
        "rtrim",
        "coalesce",
        "md5",
        "sha256",
    ];
    match expr {
        Expr::Column(column) => drop(fields.insert(&column.name)),
        Expr::Cast(Cast { expr, .. }) | Expr::Negative(expr) => told_apart(expr, fields),
        Expr::BinaryExpr(BinaryExpr {
            left,
            op: Operator::StringConcat | Operator::Plus | Operator::Minus | Operator::Multiply,
            right,
        }) => {
            told_apart(left, fields);
            told_apart(right, fields);
        }
        Expr::ScalarFunction(call) if KEEPING.contains(&call.name()) => {
            call.args.iter().for_each(|argument| told_apart(argument, fields))
        }
        _ => {}
    }
}
