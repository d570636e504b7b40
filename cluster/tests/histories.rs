//! The engine's random histories, on S3 and on Ballista. `.ci/services` runs it, and `HISTORIES` sets the seeds.

#![allow(clippy::unwrap_used)]

extern crate engine as deltachain_engine;

#[path = "../../engine/tests/engine/history.rs"]
mod history;
#[path = "../../engine/tests/engine/naive.rs"]
mod naive;
#[path = "../../engine/tests/engine/scenario.rs"]
mod scenario;
#[path = "../../engine/tests/engine/warehouse.rs"]
mod warehouse;

mod services {
    use std::net::Ipv4Addr;

    use deltachain_cluster::{Ballista, Executor, Scheduler};

    use crate::{
        history::{play, seeds},
        warehouse::Site,
    };

    #[test]
    #[ignore = "needs an S3 server"]
    fn histories_give_the_same_stores_and_logs_embedded_on_s3_and_on_the_cluster() {
        let servers = tokio::runtime::Runtime::new().unwrap();
        let scheduler = servers.block_on(Scheduler::bind("127.0.0.1:0")).unwrap();
        let address = scheduler.address.to_string();
        servers.spawn(scheduler.serve("127.0.0.1".to_owned()));
        for _ in 0..2 {
            let bind = Ipv4Addr::LOCALHOST.into();
            servers.spawn(Executor { scheduler: address.clone(), bind, ports: [0, 0], cores: 1 }.serve());
        }

        let bucket = std::env::var("TEST_S3_BUCKET").expect("this test needs the server that .ci/s3 starts");
        for seed in seeds(100..106) {
            let embedded = play(seed, Site::default());
            let url = |name| Some(format!("s3://{bucket}/histories/{}/{seed}/{name}", std::process::id()));
            assert_eq!(play(seed, Site { storage: url("alone"), cluster: None }), embedded, "seed {seed}");
            let site = Site { storage: url("spread"), cluster: Some((&Ballista, address.clone())) };
            assert_eq!(play(seed, site), embedded, "seed {seed}");
        }
        servers.shutdown_background();
    }
}
