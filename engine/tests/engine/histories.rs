//! Random histories against the naive model. `HISTORIES=0..10000` sets the seeds.

use crate::{
    history::{play, seeds},
    nearby,
    warehouse::Site,
};

#[test]
fn every_history_agrees_with_the_naive_model() {
    for seed in seeds(0..24) {
        play(seed, Site::default());
    }
}

#[test]
fn work_that_is_cut_into_units_gives_the_same_stores_and_logs() {
    for seed in seeds(24..30) {
        assert_eq!(play(seed, nearby::site()), play(seed, Site::default()), "seed {seed}");
    }
}
