//! Boxes and arrows: the steps of a chain, or the data flow.

use std::collections::HashSet;

use maud::{Markup, html};

use super::layout::{Layout, Link, Place};
use crate::monitor::{marks::Mark, words};

/// Beyond this a picture tells nothing, and is slow to make.
const MAX_NODES: usize = 1500;
/// More layers than this do not fit across a screen, so a slim graph is drawn downwards.
const MAX_LAYERS_ACROSS: usize = 5;
const MAX_CHARACTERS: usize = 30;
/// A link that rises by more nodes than this is not drawn as a curve.
const STEEP: f32 = 2.5;
/// These are in pixels. The labels' font has one width for all characters.
const CHARACTER: f32 = 7.3;
const HEIGHT: f32 = 40.0;
const INDENT: f32 = 26.0;
const GAP: f32 = 12.0;
const LAYER_GAP: f32 = 34.0;

pub struct Node {
    pub title: String,
    pub detail: String,
    pub mark: Mark,
    pub href: Option<String>,
    pub is_round: bool,
    pub is_current: bool,
}

pub struct Arrow {
    pub from: usize,
    pub to: usize,
    /// What sets it apart from a plain one, which makes it dashed.
    pub label: Option<String>,
    /// Whether it may close a circle.
    pub is_weak: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Across,
    Fitting,
}

/// Turns places into pixels.
struct Grid {
    is_across: bool,
    /// For each layer, where it starts and how wide its nodes are.
    layers: Vec<(f32, f32)>,
    /// The length of one unit of offset.
    pitch: f32,
    size: (f32, f32),
}

impl Grid {
    fn new(nodes: &[Node], layout: &Layout, direction: Direction) -> Self {
        let is_slim = layout.layers > MAX_LAYERS_ACROSS && layout.breadth <= layout.layers as f32;
        let is_across = direction == Direction::Across || !is_slim;
        let mut widths = vec![0.0_f32; layout.layers];
        for (node, place) in nodes.iter().zip(&layout.nodes) {
            // The detail is in a smaller font.
            let length = node.title.chars().count().max(node.detail.chars().count() * 11 / 12 + 1);
            let width = INDENT + (length.min(MAX_CHARACTERS) as f32 * CHARACTER).ceil() + GAP;
            widths[place.layer] = widths[place.layer].max(width);
        }
        let widest = widths.iter().copied().fold(0.0, f32::max);
        let (mut end, mut layers) = (GAP - LAYER_GAP, Vec::new());
        for width in widths {
            layers.push((end + LAYER_GAP, if is_across { width } else { widest }));
            end += LAYER_GAP + if is_across { width } else { HEIGHT };
        }
        let pitch = GAP + if is_across { HEIGHT } else { widest };
        let grid = Self { is_across, layers, pitch, size: (0.0, 0.0) };
        Self { size: grid.turn(end + GAP, (layout.breadth * pitch + GAP).ceil()), ..grid }
    }

    /// From along the links and across them, to x and y.
    fn turn(&self, along: f32, across: f32) -> (f32, f32) {
        if self.is_across { (along, across) } else { (across, along) }
    }

    /// Where a link enters a place, where it leaves it, and the place's middle across the links.
    fn span(&self, place: Place) -> (f32, f32, f32) {
        let (start, width) = self.layers[place.layer];
        (
            start,
            start + if self.is_across { width } else { HEIGHT },
            (place.offset * self.pitch + GAP / 2.0).round(),
        )
    }

    fn corner(&self, place: Place) -> (f32, f32) {
        let (start, _, middle) = self.span(place);
        self.turn(start, middle - (self.pitch - GAP) / 2.0)
    }

    /// Path data. Links to one node share their lanes, so each stretch is drawn by the first link to take it.
    fn curve(&self, path: &[Place], drawn: &mut HashSet<(usize, u32)>) -> String {
        let mut data = String::new();
        for (index, pair) in path.windows(2).enumerate() {
            let ((_, from, side), (to, _, next_side)) = (self.span(pair[0]), self.span(pair[1]));
            if index > 0 && !drawn.insert((pair[0].layer, side.to_bits())) {
                break;
            }
            let (middle, rise) = (from.midpoint(to), next_side - side);
            let at = |along, across| {
                let (x, y) = self.turn(along, across);
                format!("{x} {y}")
            };
            let (start, end) = (at(from, side), at(to, next_side));
            let (near, far) = (at(middle, side), at(middle, next_side));
            data += &if index == 0 { format!("M{start}") } else { format!("L{start}") };
            data += &if rise.abs() <= STEEP * self.pitch {
                format!("C{near} {far} {end}")
            } else {
                // The links of a wide fan run in one trunk, where curves would be a blot.
                let bend = GAP.copysign(rise);
                format!("Q{near} {}L{}Q{far} {end}", at(middle, side + bend), at(middle, next_side - bend))
            };
        }
        data
    }
}

pub fn draw(name: &str, nodes: &[Node], arrows: &[Arrow], direction: Direction) -> Markup {
    if nodes.len() > MAX_NODES {
        return html! { p.empty { "With more than " (words::number(MAX_NODES)) " boxes, no picture is drawn." } };
    }
    let links: Vec<_> =
        arrows.iter().map(|&Arrow { from, to, is_weak, .. }| Link { from, to, is_weak }).collect();
    let layout = Layout::of(nodes.len(), &links);
    let (grid, mut drawn) = (Grid::new(nodes, &layout, direction), HashSet::new());
    let (width, height) = grid.size;
    html! {
        div.diagram tabindex="0" role="group" aria-label=(name) {
            svg width=(width) height=(height) viewBox={ "0 0 " (width) " " (height) } preserveAspectRatio="xMinYMin" {
                @for (arrow, path) in arrows.iter().zip(&layout.paths) {
                    path.arrow.dashed[arrow.label.is_some()] d=(grid.curve(path, &mut drawn)) {
                        @if let Some(label) = &arrow.label { title { (label) } }
                    }
                }
                @for (node, &place) in nodes.iter().zip(&layout.nodes) {
                    (draw_node(node, &grid, place))
                }
            }
        }
    }
}

fn draw_node(node: &Node, grid: &Grid, place: Place) -> Markup {
    let ((x, y), width) = (grid.corner(place), grid.layers[place.layer].1);
    let head = match grid.is_across {
        true => format!("M0 {}l-7-4v8z", HEIGHT / 2.0),
        false => format!("M{} 0l-4-7h8z", width / 2.0),
    };
    html! {
        // The table beside a diagram has the same links, so the keyboard passes these by.
        a class={ "node " (node.mark.tone) } href=[&node.href] tabindex="-1" aria-current=[node.is_current.then_some("true")]
            transform={ "translate(" (x) " " (y) ")" } {
            title { (node.title) ": " (node.detail) }
            @if place.layer > 0 { path.head d=(head) {} }
            rect width=(width) height=(HEIGHT) rx=(if node.is_round { HEIGHT / 2.0 } else { 5.0 }) {}
            text.glyph x="14" y="24" { (node.mark.glyph) }
            text.label x=(INDENT) y=(if node.detail.is_empty() { 24 } else { 17 }) { (words::clipped(&node.title, MAX_CHARACTERS)) }
            text.detail x=(INDENT) y="32" { (words::clipped(&node.detail, MAX_CHARACTERS + 2)) }
        }
    }
}

/// The heading of a diagram, with the button that shows it without scrolling.
pub fn heading(title: &str) -> Markup {
    html! { h2 { (title) button.plain.fit type="button" data-key="z" { "Show it whole " kbd { "z" } } } }
}
