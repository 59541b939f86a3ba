use serde_json::json;

use super::*;
use crate::api::time::parse_time;
use crate::controller::model::documents::Stored;

const NOON: &str = "2027-03-01T12:00:00Z";

/// A cluster that reached its version an hour before the test began.
#[derive(Clone)]
struct Peer {
    began: Instant,
    ahead: TimeDelta,
    state: Arc<Mutex<(Behaviour, u32)>>,
}

#[derive(Clone, Copy)]
enum Behaviour {
    Renews,
    /// At so many seconds.
    Died(u64),
    Hangs,
}

#[tonic::async_trait]
impl PeerReader for Peer {
    async fn read(&self) -> Result<PeerReading, PeerError> {
        let behaviour = {
            let mut state = self.state.lock().unwrap();
            state.1 += 1;
            state.0
        };
        let seconds = match behaviour {
            Behaviour::Renews => self.began.elapsed().as_secs() / 3 * 3,
            Behaviour::Died(at) => at,
            Behaviour::Hangs => std::future::pending().await,
        };
        let noon = parse_time(NOON).unwrap() + self.ahead;
        let reached = json!([{"kind": "TalosUpgrade", "version": "v1.12.6", "since": noon - TimeDelta::hours(1)}]);
        let ready = json!({"type": "Ready", "status": "True", "reason": "UpToDate", "message": "", "observedGeneration": 1, "lastTransitionTime": NOON});
        let status = json!({"observedGeneration": 1, "conditions": [ready], "reached": reached});
        let upgrade =
            Stored::new("TalosUpgrade", &json!({"metadata": {"name": "t", "generation": 1}, "status": status}));
        let lease = PeerLease {
            uid: "u".into(),
            renewed_at: noon + Duration::from_secs(seconds),
            duration: Duration::from_secs(15),
        };
        Ok(PeerReading { lease: Some(lease), upgrades: vec![upgrade.subject] })
    }

    fn now(&self) -> Time {
        parse_time(NOON).unwrap() + self.began.elapsed()
    }
}

fn watch(hours_ahead: i64, behaviour: Behaviour) -> (Peer, PeerWatch) {
    let peer = Peer {
        began: Instant::now(),
        ahead: TimeDelta::hours(hours_ahead),
        state: Arc::new(Mutex::new((behaviour, 0))),
    };
    (peer.clone(), PeerWatch::start(Box::new(peer), Arc::default()))
}

#[tokio::test(start_paused = true)]
async fn a_soak_is_as_long_whatever_the_other_clock_says() {
    for hours_ahead in [-48, 0, 5] {
        let (_, watch) = watch(hours_ahead, Behaviour::Renews);
        let since = watch.latest().await.evidence.unwrap().reached[0].since;
        let late = since - (parse_time(NOON).unwrap() - TimeDelta::hours(1));
        assert!((0..=4).contains(&late.num_seconds()), "{late}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_lease_that_only_looks_fresh_is_no_controller() {
    let (_, dead) = watch(0, Behaviour::Died(0));
    assert_eq!(dead.latest().await.evidence, Err(unreadable(NOT_RENEWED)));

    let (peer, dying) = watch(1, Behaviour::Renews);
    assert!(dying.latest().await.evidence.is_ok());
    peer.state.lock().unwrap().0 = Behaviour::Died(3);
    sleep(Duration::from_secs(26)).await;
    assert_eq!(dying.latest().await.evidence, Err(unreadable(NOT_RENEWED)));
}

#[tokio::test(start_paused = true)]
async fn one_that_hangs_is_waited_for_once_and_asked_less_and_less() {
    let (peer, watch) = watch(0, Behaviour::Renews);
    assert!(watch.latest().await.evidence.is_ok());
    *peer.state.lock().unwrap() = (Behaviour::Hangs, 0);
    watch.refresh().await;
    assert_eq!(watch.latest().await.evidence, Err(unreadable("it did not answer within 5s")));
    let before = Instant::now();
    watch.refresh().await;
    assert_eq!(before.elapsed(), Duration::ZERO);

    sleep(Duration::from_secs(3600)).await;
    assert!(peer.state.lock().unwrap().1 < 120);
    peer.state.lock().unwrap().0 = Behaviour::Renews;
    sleep(Duration::from_secs(45)).await;
    assert!(watch.latest().await.evidence.is_ok());
}
