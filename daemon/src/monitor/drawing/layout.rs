//! Arranges a graph in layers, so that every link leads to a later layer and passes no node on its way.

use std::collections::{HashMap, VecDeque};

/// The room that a link takes as it passes through a layer. A node takes 1.
const LANE: f32 = 0.25;

#[derive(Debug, Clone, Copy)]
pub struct Link {
    pub from: usize,
    pub to: usize,
    /// It is left out where it would close a circle.
    pub is_weak: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Place {
    pub layer: usize,
    /// Of its middle, along the layer.
    pub offset: f32,
}

pub struct Layout {
    pub nodes: Vec<Place>,
    /// For each link, the places from its start to its end. Empty if it is left out.
    pub paths: Vec<Vec<Place>>,
    pub layers: usize,
    pub breadth: f32,
}

/// A node, or the lane in one layer of all links to one node.
struct Slot {
    place: Place,
    room: f32,
    feeders: Vec<usize>,
}

impl Layout {
    pub fn of(count: usize, links: &[Link]) -> Self {
        let layer_of = layers(count, links);
        let slot = |layer, room| Slot { place: Place { layer, offset: 0.0 }, room, feeders: Vec::new() };
        let mut slots: Vec<_> = layer_of.iter().map(|&layer| slot(layer, 1.0)).collect();
        let (mut lanes, mut paths) = (HashMap::new(), Vec::new());
        for &Link { from, to, .. } in links {
            let mut path = Vec::new();
            if layer_of[from] < layer_of[to] {
                path.push(from);
                for layer in layer_of[from] + 1..layer_of[to] {
                    path.push(*lanes.entry((to, layer)).or_insert_with(|| {
                        slots.push(slot(layer, LANE));
                        slots.len() - 1
                    }));
                }
                path.push(to);
            }
            for pair in path.windows(2) {
                if slots[pair[1]].feeders.last() != Some(&pair[0]) {
                    slots[pair[1]].feeders.push(pair[0]);
                }
            }
            paths.push(path);
        }

        let layers = layer_of.iter().max().map_or(0, |last| last + 1);
        let mut members = vec![Vec::new(); layers];
        slots.iter().enumerate().for_each(|(index, slot)| members[slot.place.layer].push(index));
        let breadth = members.into_iter().map(|layer| line_up(&mut slots, layer)).fold(0.0, f32::max);
        let places = |path: Vec<usize>| path.into_iter().map(|slot| slots[slot].place).collect();
        Self {
            nodes: places((0..count).collect()),
            paths: paths.into_iter().map(places).collect(),
            layers,
            breadth,
        }
    }
}

/// Each node comes right behind the last of those that it follows.
fn layers(count: usize, links: &[Link]) -> Vec<usize> {
    let (mut followers, mut open, mut firm) = (vec![Vec::new(); count], vec![0; count], vec![0; count]);
    for link in links {
        followers[link.from].push(link);
        open[link.to] += 1;
        firm[link.to] += usize::from(!link.is_weak);
    }
    let (mut layers, mut placed) = (vec![0; count], vec![false; count]);
    let mut ready: VecDeque<_> = (0..count).filter(|&node| open[node] == 0).collect();
    while let Some(node) =
        ready.pop_front().or_else(|| (0..count).find(|&node| !placed[node] && firm[node] == 0))
    {
        placed[node] = true;
        for link in followers[node].iter().filter(|link| !placed[link.to]) {
            layers[link.to] = layers[link.to].max(layers[node] + 1);
            open[link.to] -= 1;
            firm[link.to] -= usize::from(!link.is_weak);
            ready.extend((open[link.to] == 0).then_some(link.to));
        }
    }
    layers
}

/// Orders a layer by where its feeders are, and puts each slot level with its first feeder or as near
/// as there is room. Returns where the layer ends.
fn line_up(slots: &mut [Slot], layer: Vec<usize>) -> f32 {
    let wish = |index: usize| {
        let offsets = || slots[index].feeders.iter().map(|&feeder| slots[feeder].place.offset);
        (offsets().reduce(f32::min).unwrap_or(0.0), index)
    };
    let mut wishes: Vec<_> = layer.into_iter().map(wish).collect();
    wishes.sort_by(|a, b| a.0.total_cmp(&b.0));
    wishes.into_iter().fold(0.0, |free, (wish, index)| {
        let slot = &mut slots[index];
        slot.place.offset = wish.max(free + slot.room / 2.0);
        slot.place.offset + slot.room / 2.0
    })
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng, rngs::StdRng};

    use super::*;

    #[test]
    fn links_lead_forward_and_nothing_lies_on_a_node() {
        let mut random = StdRng::seed_from_u64(1);
        for count in 2..60 {
            let link = |_| {
                let to = random.random_range(1..count);
                let (from, is_weak) = (random.random_range(0..to), random.random_ratio(1, 8));
                if is_weak { Link { from: to, to: from, is_weak } } else { Link { from, to, is_weak } }
            };
            let links: Vec<_> = (0..count * 2).map(link).collect();
            let layout = Layout::of(count, &links);
            let near = |place: Place, room: f32| {
                let is_near =
                    |node: &&Place| node.layer == place.layer && (node.offset - place.offset).abs() < room;
                layout.nodes.iter().filter(is_near).count()
            };
            assert!(layout.nodes.iter().all(|&node| near(node, 1.0) == 1));
            for (link, path) in links.iter().zip(&layout.paths).filter(|(link, _)| !link.is_weak) {
                assert_eq!([path[0], path[path.len() - 1]], [layout.nodes[link.from], layout.nodes[link.to]]);
                assert!(path.windows(2).all(|pair| pair[1].layer == pair[0].layer + 1));
                assert!(path[1..path.len() - 1].iter().all(|&lane| near(lane, 0.5) == 0));
            }
        }
    }
}
