//! `machine.MachineService`.

use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use serde_json::json;
use tonic::{Request, Response, Result, Status};

use super::route::Role::{self, Admin, Operator, Reader};
use super::route::{broken, require};
use super::{Api, Reply, Stream};
use crate::boot::{Bootloader, Entry};
use crate::config::Config;
use crate::etcd::{Etcd, Member};
use crate::machine::{Fault, Machine};
use crate::proto::common::{ContainerDriver, ContainerdInstance, Data, Empty};
use crate::proto::machine::machine_service_server::MachineService;
use crate::proto::machine::*;
use crate::registry::{self, Store};
use crate::sequences::{self, Sequence};
use crate::version;
use crate::world::Node;

/// Answers for each target, in the `messages` of a response.
macro_rules! respond {
    ($api:ident, $request:ident, $role:expr, $response:ident, $reply:ty, $answer:expr) => {{
        let messages =
            $api.each(&$request, $role, |reply: &mut $reply| &mut reply.metadata, |node| ready($answer(node)));
        Ok(Response::new($response { messages: messages.await? }))
    }};
}

#[tonic::async_trait]
impl MachineService for Api {
    type ReadStream = Stream<Data>;
    type KubeconfigStream = Stream<Data>;
    type EventsStream = Stream<Event>;

    async fn version(&self, request: Request<Empty>) -> Reply<VersionResponse> {
        respond!(self, request, Reader, VersionResponse, version_response::Reply, |node: Arc<Node>| {
            let (tag, platform) =
                node.read(|machine| (machine.booted.version.clone(), machine.booted.platform.clone()));
            let mode = if platform == "metal" { "metal" } else { "cloud" };
            Ok(version_response::Reply {
                metadata: None,
                version: Some(VersionInfo { tag, sha: "sandbox".into(), os: "linux".into(), arch: node.arch.clone() }),
                platform: Some(PlatformInfo { name: platform, mode: mode.into() }),
                features: Some(FeaturesInfo { rbac: true }),
            })
        })
    }

    async fn system_stat(&self, request: Request<Empty>) -> Reply<SystemStatResponse> {
        respond!(self, request, Reader, SystemStatResponse, system_stat_response::Reply, |node: Arc<Node>| {
            let boot_time = node.read(|machine| machine.boot_time().timestamp().max(0).unsigned_abs());
            Ok(system_stat_response::Reply { metadata: None, boot_time })
        })
    }

    async fn read(&self, mut request: Request<ReadRequest>) -> Reply<Stream<Data>> {
        narrow(&mut request);
        let node = self.target(&request, Admin).await?;
        let path = &request.get_ref().path;
        let bytes = node.read(|machine| file(machine, path));
        let bytes = bytes.ok_or_else(|| Status::not_found(format!("stat {path}: no such file or directory")))?;
        Ok(Response::new(stream::iter([Ok(Data { metadata: None, bytes })]).boxed()))
    }

    async fn kubeconfig(&self, mut request: Request<Empty>) -> Reply<Stream<Data>> {
        narrow(&mut request);
        if !self.target(&request, Admin).await?.control_plane {
            return Err(Status::unimplemented("kubeconfig is only available on control plane nodes"));
        }
        let text = self.0.kube.admin_kubeconfig.as_bytes();
        let mut header = tar::Header::new_ustar();
        header.set_size(text.len() as u64);
        header.set_mode(0o600);
        let mut archive = tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), Default::default()));
        archive.append_data(&mut header, "kubeconfig", text)?;
        let bytes = archive.into_inner()?.finish()?;
        Ok(Response::new(stream::iter([Ok(Data { metadata: None, bytes })]).boxed()))
    }

    async fn events(&self, mut request: Request<EventsRequest>) -> Reply<Stream<Event>> {
        narrow(&mut request);
        let node = self.target(&request, Reader).await?;
        let EventsRequest { tail_events, with_actor_id } = request.into_inner();
        let (boots, kept) = node.read(|machine| (machine.boots, machine.events.len()));
        let first = usize::try_from(tail_events).map_or(0, |tail| kept.saturating_sub(tail));
        let events = stream::try_unfold((node, first), move |(node, next)| async move {
            let gone = |machine: &Machine| !machine.answers() || machine.boots != boots;
            node.wait_until(|machine| gone(machine) || machine.events.len() > next).await;
            let event = node.read(|machine| machine.events.get(next).filter(|_| !gone(machine)).cloned());
            Ok(Some((event.ok_or_else(broken)?, (node, next + 1))))
        });
        let wanted = move |event: &Event| with_actor_id.is_empty() || event.actor_id == with_actor_id;
        let events = events.filter(move |event| ready(event.as_ref().map_or(true, &wanted)));
        Ok(Response::new(stream::iter([Ok(Event::default())]).chain(events).boxed()))
    }

    async fn etcd_status(&self, request: Request<Empty>) -> Reply<EtcdStatusResponse> {
        respond!(self, request, Reader, EtcdStatusResponse, etcd_status_response::Reply, |node: Arc<Node>| {
            require(&request, etcd_role(&node))?;
            let status = self.ask_etcd(&node, member_status)?;
            Ok(etcd_status_response::Reply { metadata: None, member_status: Some(status) })
        })
    }

    async fn etcd_member_list(&self, request: Request<EtcdMemberListRequest>) -> Reply<EtcdMemberListResponse> {
        respond!(self, request, Reader, EtcdMemberListResponse, etcd_member_list_response::Reply, |node: Arc<Node>| {
            let describe = |member: &Member| EtcdMember {
                id: member.id(),
                hostname: member.name.clone(),
                peer_urls: vec![member.url(2380)],
                client_urls: vec![member.url(2379)],
                is_learner: member.learner,
            };
            let members = self.ask_quorum(&node, |etcd| etcd.members.iter().map(describe).collect())?;
            Ok(etcd_member_list_response::Reply { metadata: None, members })
        })
    }

    async fn etcd_alarm_list(&self, request: Request<Empty>) -> Reply<EtcdAlarmListResponse> {
        respond!(self, request, Reader, EtcdAlarmListResponse, etcd_alarm_list_response::Reply, |node: Arc<Node>| {
            require(&request, etcd_role(&node))?;
            let alarm =
                |m: &Member| EtcdMemberAlarm { member_id: m.id(), alarm: etcd_member_alarm::Kind::Nospace.into() };
            let alarms = self.ask_quorum(&node, |etcd| etcd.members.iter().filter(|m| m.alarm).map(alarm).collect())?;
            Ok(etcd_alarm_list_response::Reply { metadata: None, member_alarms: alarms })
        })
    }

    async fn etcd_forfeit_leadership(&self, request: Request<Empty>) -> Reply<EtcdForfeitLeadershipResponse> {
        type Forfeited = etcd_forfeit_leadership_response::Reply;
        respond!(self, request, Admin, EtcdForfeitLeadershipResponse, Forfeited, |node: Arc<Node>| {
            self.change(&node, "/machine.MachineService/EtcdForfeitLeadership", json!({}), || {
                self.ask_etcd(&node, |_, _| ())?;
                let mut heir = Ok(String::new());
                self.0.etcd.send_modify(|etcd| heir = etcd.forfeit(&node.name));
                Ok(Forfeited { metadata: None, member: heir.map_err(Status::unknown)? })
            })
        })
    }

    async fn image_pull(&self, request: Request<ImagePullRequest>) -> Reply<EmptyResponse> {
        let pull = request.get_ref();
        let into = ContainerdInstance { driver: ContainerDriver::Cri.into(), namespace: pull.namespace };
        respond!(self, request, Operator, EmptyResponse, empty_response::Reply, |node: Arc<Node>| {
            self.pull_image(&node, "/machine.MachineService/ImagePull", into, &pull.reference)?;
            Ok(Default::default())
        })
    }

    async fn upgrade(&self, request: Request<UpgradeRequest>) -> Reply<UpgradeResponse> {
        let upgrade @ UpgradeRequest { image, stage, force, preserve, .. } = request.get_ref();
        let mode = upgrade.reboot_mode().as_str_name();
        let details = json!({"image": image, "stage": stage, "force": force, "preserve": preserve, "mode": mode});
        respond!(self, request, Admin, UpgradeResponse, upgrade_response::Reply, |node: Arc<Node>| {
            self.change(&node, "/machine.MachineService/Upgrade", details.clone(), || {
                registry::pull(&self.0, &node, Store::System, image).map_err(|failure| {
                    Status::unknown(format!("error validating installer image {image:?}: {}", failure.message()))
                })?;
                if node.control_plane && !force {
                    let checked = self.check_etcd(&node, *preserve);
                    checked.map_err(|cause| Status::unknown(format!("error validating etcd for upgrade: {cause}")))?;
                }
                let sequence = Sequence::Upgrade { image: image.clone(), stage: *stage, preserve: *preserve };
                let actor_id = sequences::start(&self.0, &node, sequence);
                Ok(upgrade_response::Reply { metadata: None, ack: "Upgrade request received".into(), actor_id })
            })
        })
    }

    async fn reboot(&self, request: Request<RebootRequest>) -> Reply<RebootResponse> {
        let mode = request.get_ref().mode().as_str_name();
        respond!(self, request, Operator, RebootResponse, reboot_response::Reply, |node: Arc<Node>| {
            self.change(&node, "/machine.MachineService/Reboot", json!({"mode": mode}), || {
                Ok(reboot_response::Reply {
                    metadata: None,
                    actor_id: sequences::start(&self.0, &node, Sequence::Reboot),
                })
            })
        })
    }

    async fn rollback(&self, request: Request<Empty>) -> Reply<EmptyResponse> {
        respond!(self, request, Admin, EmptyResponse, empty_response::Reply, |node: Arc<Node>| {
            self.change(&node, "/machine.MachineService/Rollback", json!({}), || {
                if !self.0.update(&node, |machine| machine.disk.revert()) {
                    return Err(Status::unknown("cannot rollback: there is no other boot entry"));
                }
                sequences::start(&self.0, &node, Sequence::Reboot);
                Ok(Default::default())
            })
        })
    }

    async fn apply_configuration(
        &self,
        request: Request<ApplyConfigurationRequest>,
    ) -> Reply<ApplyConfigurationResponse> {
        type Applied = apply_configuration_response::Reply;
        let apply = request.get_ref();
        respond!(self, request, Admin, ApplyConfigurationResponse, Applied, |node: Arc<Node>| {
            let text = String::from_utf8(apply.data.clone()).map_err(|error| error.to_string());
            let talos = node.read(|machine| machine.booted.version.clone());
            let config = text.and_then(|text| Config::parse(text, node.control_plane, &talos));
            let details =
                json!({"mode": apply.mode().as_str_name(), "images": config.as_ref().ok().map(Config::images)});
            let act = || self.apply(&node, config.map_err(Status::invalid_argument)?, apply);
            let mode = match apply.dry_run {
                true => act()?,
                false => self.change(&node, "/machine.MachineService/ApplyConfiguration", details, act)?,
            };
            let mode_details = format!("Applied configuration in mode {}", mode.as_str_name());
            Ok(Applied { metadata: None, mode: mode.into(), mode_details })
        })
    }
}

impl Api {
    /// Returns the mode that was used.
    fn apply(&self, node: &Arc<Node>, config: Config, request: &ApplyConfigurationRequest) -> Result<ApplyMode> {
        let mode = node.read(|machine| {
            if machine.has(Fault::RejectedConfig) {
                return Err(Status::invalid_argument(format!("unknown keys found during decoding:\n{}", config.text)));
            }
            config.validate(&machine.booted.version).map_err(Status::invalid_argument)?;
            let needs_reboot = !machine.is_at_least(14) && config.fixed_at_boot != machine.config.fixed_at_boot;
            match request.mode() {
                ApplyMode::Reboot if machine.is_at_least(14) => {
                    Err(Status::unimplemented("mode REBOOT is not supported"))
                }
                ApplyMode::NoReboot | ApplyMode::Try if needs_reboot => Err(Status::invalid_argument(format!(
                    "this config change can't be applied in immediate mode\ndiff:\n{}",
                    config.text
                ))),
                ApplyMode::Auto => Ok(if needs_reboot { ApplyMode::Reboot } else { ApplyMode::NoReboot }),
                mode => Ok(mode),
            }
        })?;
        if request.dry_run {
            return Ok(mode);
        }
        let config = Arc::new(config);
        self.0.update(node, |machine| {
            machine.applies += 1;
            if mode != ApplyMode::Try {
                (machine.saved, machine.saves) = (config.clone(), machine.saves + 1);
            }
        });
        match mode {
            ApplyMode::Reboot => drop(sequences::start(&self.0, node, Sequence::Reboot)),
            ApplyMode::Auto | ApplyMode::NoReboot => sequences::run_config(&self.0, node, config),
            ApplyMode::Try => {
                let seconds = request.try_mode_timeout.map_or(60, |timeout| timeout.seconds.unsigned_abs());
                sequences::try_config(&self.0, node, config, Duration::from_secs(seconds));
            }
            ApplyMode::Staged => {}
        }
        Ok(mode)
    }

    fn check_etcd(&self, node: &Node, preserve: bool) -> Result<(), String> {
        let etcd = self.0.etcd.borrow();
        match node.read(|machine| version::numbers(&machine.booted.version)) {
            Some((12, 9..) | (13, 4..) | (14.., _)) if preserve => Ok(()),
            Some((..8, _)) if !preserve && etcd.members.len() == 1 => Err("only 1 etcd member found".into()),
            _ => etcd.check_upgrade(),
        }
    }

    fn ask_etcd<T>(&self, node: &Node, question: impl FnOnce(&Etcd, &Member) -> T) -> Result<T> {
        let etcd = self.0.etcd.borrow();
        match etcd.member(&node.name) {
            None => Err(Status::unimplemented("etcd is only available on control plane nodes")),
            Some(member) if !member.running => Err(Status::unknown("failed to query etcd: context deadline exceeded")),
            Some(member) => Ok(question(&etcd, member)),
        }
    }

    fn ask_quorum<T>(&self, node: &Node, question: impl FnOnce(&Etcd) -> T) -> Result<T> {
        let answer = self.ask_etcd(node, |etcd, _| etcd.leader.is_some().then(|| question(etcd)))?;
        answer.ok_or_else(|| Status::unknown("etcdserver: no leader"))
    }
}

fn file(machine: &Machine, path: &str) -> Option<Vec<u8>> {
    // Four bytes of attributes, and then UTF-16 that ends in a zero.
    let variable = |entry: &Entry| {
        Some([7, 0].into_iter().chain(entry.file_name().encode_utf16()).chain([0]).flat_map(u16::to_le_bytes).collect())
    };
    match path {
        "/proc/sys/kernel/random/boot_id" => Some(format!("{}\n", machine.boot_id).into()),
        "/proc/cmdline" => Some(format!("{}\n", machine.cmdline()).into()),
        // Later versions mount that partition only while they use it.
        "/system/state/config.yaml" if !machine.is_at_least(10) => Some(machine.saved.text.clone().into()),
        _ if machine.disk.bootloader == Bootloader::Grub => None,
        "/sys/firmware/efi/efivars/LoaderEntryDefault-4a67b082-0a4c-41cf-b6c7-440b29bb8c4f" => {
            variable(&machine.disk.default)
        }
        "/sys/firmware/efi/efivars/LoaderEntrySelected-4a67b082-0a4c-41cf-b6c7-440b29bb8c4f" => {
            variable(&machine.booted)
        }
        _ => None,
    }
}

fn etcd_role(node: &Node) -> Role {
    if node.read(|machine| machine.is_at_least(11)) { Reader } else { Operator }
}

/// As in etcd, every member reports the alarms of all.
fn member_status(etcd: &Etcd, member: &Member) -> EtcdMemberStatus {
    let leader = etcd.leader.as_deref().and_then(|name| etcd.member(name));
    let alarms = etcd.members.iter().filter(|m| m.alarm).map(|m| format!("memberID:{} alarm:NOSPACE ", m.id()));
    EtcdMemberStatus {
        protocol_version: "3.6.0".into(),
        db_size: 20 << 20,
        db_size_in_use: 10 << 20,
        leader: leader.map_or(0, Member::id),
        raft_index: 1000,
        raft_term: 2,
        raft_applied_index: 1000,
        errors: leader.is_none().then(|| "etcdserver: no leader".into()).into_iter().chain(alarms).collect(),
        is_learner: member.learner,
        member_id: member.id(),
    }
}

/// Streams are simulated for one node only, so a single `nodes` is taken as `node`.
fn narrow<T>(request: &mut Request<T>) {
    let metadata = request.metadata_mut();
    if metadata.get_all("nodes").iter().count() == 1
        && let Some(target) = metadata.remove("nodes")
    {
        metadata.insert("node", target);
    }
}
