//! What can befall one request: it or its reply is lost, it comes late, or the process dies or pauses around it.

use std::future::pending;
use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until};

use super::audit::Sight;
use super::faults::Fault;
use super::relapses;
use super::replica::{Process, lasts};
use super::safeguard::Safeguard;
use super::world::State;
use crate::api::Version;
use crate::execute::component::version_of;
use crate::execute::{KubeError, PulledPass};
use crate::talos::Error;
use crate::testkit::memory::{Call, Cluster, Node, Pace, Verb, Wire};

/// Talos cannot refuse a request for being old. The controller counts on none taking 2 seconds.
const LATEST_UNGUARDED: u64 = 1500;
const LATEST_SWAP: u64 = 40_000;
const MISHAPS: [Fault; 6] = [
    Fault::CrashBeforeRequest,
    Fault::CrashAfterRequest,
    Fault::LostRequest,
    Fault::LostReply,
    Fault::LateRequest,
    Fault::Pause,
];

#[derive(Clone, Copy)]
pub struct Request {
    pub name: &'static str,
    /// Of a mishap, while faults last.
    pub chance: f64,
    pub changes: bool,
    /// It holds only at the revision that was read, so it may arrive at any later time.
    pub guarded: bool,
}

impl Request {
    pub const READ: Self = Self { name: "a read", chance: 0.001, changes: false, guarded: false };

    fn of(call: Call) -> Self {
        let change = |name, chance| Self { name, chance, changes: true, guarded: false };
        match call {
            Call::Read => Self::READ,
            Call::Outcome => Self { name: "the end of a call", chance: 0.04, ..Self::READ },
            Call::Change(Verb::Upgrade | Verb::Install) => change("an install", 0.3),
            Call::Change(Verb::Reboot) => change("a reboot", 0.3),
            Call::Change(Verb::Patch) => change("a patch", 0.2),
            Call::Change(_) => change("a change", 0.02),
            Call::Swap(_) => Self { guarded: true, ..change("a write to a Node", 0.06) },
        }
    }
}

impl Process {
    /// None: no reply came.
    pub async fn carry<T: Send + 'static>(
        &self,
        request: Request,
        serve: impl FnOnce(&mut State) -> T + Send + 'static,
    ) -> Option<T> {
        if self.replica.is_dead() {
            return pending().await;
        }
        let (mishap, latency) = self.draw(request);
        let sight = Sight::of(*self.replica.troubles());
        let mut reply = None;
        match mishap {
            Some(Fault::CrashBeforeRequest | Fault::LostRequest) => {}
            Some(Fault::LateRequest) => {
                let world = self.world.clone();
                let delay = world.state().random.u64(..if request.guarded { LATEST_SWAP } else { LATEST_UNGUARDED });
                tokio::spawn(async move {
                    sleep(Duration::from_millis(delay)).await;
                    world.request(sight, serve);
                });
            }
            _ if request.changes => {
                // The pause falls between the last look at the Lease and the request.
                if mishap == Some(Fault::Pause) && request.guarded {
                    self.awake().await;
                }
                sleep(latency).await;
                reply = Some(self.world.request(sight, serve));
            }
            _ => reply = Some(serve(&mut self.world.state())),
        }
        if matches!(mishap, Some(Fault::CrashBeforeRequest | Fault::CrashAfterRequest)) {
            self.replica.kill();
        }
        sleep(latency).await;
        self.awake().await;
        reply.filter(|_| mishap != Some(Fault::LostReply))
    }

    /// As `carry`, to the API server.
    pub async fn ask<T: Send + 'static>(
        &self,
        request: Request,
        serve: impl FnOnce(&mut State) -> T + Send + 'static,
    ) -> Result<T, String> {
        let cut_off = lasts(self.replica.troubles().cut_off);
        let reply = self.carry(request, move |state| (state.serves_api() && !cut_off).then(|| serve(state))).await;
        let reply = reply.flatten().ok_or_else(|| "the API server does not answer".to_owned());
        if reply.is_err() {
            self.replica.troubles().delayed = Some(Instant::now());
        }
        reply
    }

    /// A paused process hears nothing, and a dead one never will.
    pub async fn awake(&self) {
        while let Some(end) = { self.replica.troubles().paused }.filter(|&end| lasts(Some(end))) {
            sleep_until(end).await;
        }
        if self.replica.is_dead() {
            pending().await
        }
    }

    fn draw(&self, request: Request) -> (Option<Fault>, Duration) {
        let state = &mut *self.world.state();
        let latency = Duration::from_millis(state.random.u64(1..20));
        if state.faults_left == 0 || state.random.f64() >= request.chance {
            return (None, latency);
        }
        let possible = |fault: &Fault| self.world.scenario.faults.contains(fault);
        let mishap = state.random.choice(MISHAPS.into_iter().filter(possible).collect::<Vec<_>>());
        let mishap = mishap.filter(|&mishap| request.changes || mishap != Fault::LateRequest);
        if let Some(mishap) = mishap {
            state.spend(mishap, &format!("{} of {}", request.name, self.replica.identity));
        }
        if mishap == Some(Fault::Pause) {
            self.replica.troubles().paused = Some(Instant::now() + Duration::from_secs(state.length()));
        }
        (mishap, latency)
    }
}

impl Wire for Process {
    async fn talos<T: Send + 'static>(
        &self,
        call: Call,
        _: &str,
        serve: impl FnOnce(&mut Cluster) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        // A call that is under way has been let in already.
        let refused = self.world.state().credential_expired && call != Call::Outcome;
        let serve = move |state: &mut State| match refused {
            true => Err(Error::Tls("the client certificate has expired".into())),
            false => serve(&mut state.cluster),
        };
        self.carry(Request::of(call), serve).await.unwrap_or_else(|| match call {
            Call::Read => Err(Error::Unreachable("the connection broke".into())),
            // The step takes this to mean that the call was never sent.
            _ if Safeguard::LookBeforeRepeat.is_removed() => Err(Error::Unreachable("the connection broke".into())),
            _ => Err(Error::OutcomeUnknown("the connection broke".into())),
        })
    }

    async fn kubernetes<T: Send + 'static>(
        &self,
        call: Call,
        serve: impl FnOnce(&mut Cluster) -> Result<T, KubeError> + Send + 'static,
    ) -> Result<T, KubeError> {
        self.ask(Request::of(call), |state| relapses::kubernetes(&mut state.cluster, &state.site, serve))
            .await
            .map_err(KubeError::Away)?
    }

    fn reported_version(node: &Node) -> Version {
        let installed = version_of(&node.image).filter(|_| Safeguard::VersionBeforeDone.is_removed());
        installed.unwrap_or_else(|| node.talos.clone())
    }

    fn pace(&self) -> Pace {
        self.world.scenario.pace
    }

    fn pulled_pass(&self) -> &PulledPass {
        &self.replica.pulled_pass
    }
}
