//! What a machine does over time: install, reboot, and follow its config.

use std::sync::Arc;
use std::time::Duration;

use crate::boot::Caller;
use crate::config::Config;
use crate::machine::{Fault, Machine, Stage, random_id};
use crate::proto::talosctl::{SequenceEvent, sequence_event};
use crate::registry::Installer;
use crate::version;
use crate::world::{Node, World};

pub enum Sequence {
    Reboot,
    /// With `stage`, it reboots without a drain, installs, and reboots again.
    Upgrade {
        image: String,
        stage: bool,
        preserve: bool,
    },
}

/// How an installer failed.
pub struct Exit {
    pub code: i32,
    pub cause: String,
}

/// Returns the actor id. A busy machine gives one too, and drops the request.
pub fn start(world: &Arc<World>, node: &Arc<Node>, sequence: Sequence) -> String {
    let actor = random_id();
    let (name, stage) = match sequence {
        Sequence::Reboot => ("reboot", Stage::Rebooting),
        Sequence::Upgrade { .. } => ("upgrade", Stage::Upgrading),
    };
    let accepted = world.update(node, |machine| {
        let accepted = machine.stage == Stage::Running && !machine.has(Fault::DroppedCall);
        let mut event = SequenceEvent { sequence: name.into(), ..Default::default() };
        if accepted {
            machine.stage = stage;
            event.set_action(sequence_event::Action::Start);
        } else {
            let code = sequence_event::failure::Code::Locked.into();
            event.error = Some(sequence_event::Failure { code, message: "sequence not started: locked".into() });
        }
        machine.emit("SequenceEvent", &event, &actor);
        accepted
    });
    if accepted {
        tokio::spawn(run(world.clone(), node.clone(), sequence));
    }
    actor
}

async fn run(world: Arc<World>, node: Arc<Node>, sequence: Sequence) {
    if let Sequence::Upgrade { image, stage, preserve } = sequence {
        match stage {
            true => power_cycle(&world, &node).await,
            false => world.kube.cordon_and_drain(&node, world.reboot_time * 5).await,
        }
        world.update(&node, |it| it.etcd_leaves += u32::from(node.control_plane && !preserve && !it.is_at_least(8)));
        // The only sign of a failure is the version that comes back.
        install(&world, &node, &image, Caller::Machine { preserve }).await.ok();
    }
    power_cycle(&world, &node).await;
    world.update(&node, |machine| machine.stage = Stage::Running);
    world.kube.lift_own_cordon(&node).await;
}

/// Ends in the stage `booting`: Talos answers with its new boot id, and the Node still shows the old one.
async fn power_cycle(world: &World, node: &Node) {
    world.pause(1).await;
    world.update(node, |machine| machine.stage = Stage::Off);
    world.pause(7).await;
    node.wait_until(|machine| !machine.has(Fault::StuckBoot) && !machine.has(Fault::Down)).await;
    world.update(node, Machine::boot);
    world.pause(2).await;
}

/// Writes a boot entry. It does not compare versions, so the same image installs again.
pub async fn install(world: &World, node: &Node, image: &str, caller: Caller) -> Result<(), Exit> {
    let boots = world.update(node, |machine| {
        machine.installing = true;
        machine.installs += 1;
        machine.boots
    });
    world.pause(2).await;
    node.wait_until(|machine| !machine.has(Fault::StuckInstall) || machine.boots != boots).await;
    let installer = Installer::named(image);
    let minor = version::minor(installer.version);
    // Only from 1.14 does the code say what kind of failure it was.
    let exit = |code, cause: &str| Exit { code: if minor >= Some(14) { code } else { 1 }, cause: cause.into() };
    let extensions = installer.schematic.and_then(|id| world.first_with(id)).unwrap_or_default().extensions;
    let write = |machine: &mut Machine| {
        if machine.boots != boots || machine.stage == Stage::Off {
            return Err(exit(1, "the machine went down"));
        }
        if minor >= Some(14) {
            machine.config.validate(installer.version).map_err(|cause| exit(2, &cause))?;
        }
        version::check_upgrade(&machine.booted.version, installer.version).map_err(|cause| exit(4, &cause))?;
        if machine.has(Fault::FailedInstall) {
            return Err(exit(7, "failed to install bootloader: no space left on device"));
        }
        // The installers from 1.8 ignore the request to wipe.
        machine.wipes += u32::from(caller == Caller::Machine { preserve: false } && minor < Some(8));
        machine.disk.write(machine.disk.prepare(&installer, extensions, &machine.booted, &machine.config, caller));
        match machine.has(Fault::FailedInstallLate) {
            true => Err(exit(7, "failed to install bootloader: failed to create boot entry")),
            false => Ok(()),
        }
    };
    let failure = world.update(node, |machine| {
        machine.installing = false;
        write(machine).err()
    });
    failure.map_or(Ok(()), Err)
}

/// For a moment after the call, the old processes are still running and healthy.
pub fn run_config(world: &Arc<World>, node: &Arc<Node>, config: Arc<Config>) {
    let before = node.read(|machine| machine.config.clone());
    world.update(node, |machine| (machine.config, machine.config_version) = (config, machine.config_version + 1));
    let (world, node) = (world.clone(), node.clone());
    tokio::spawn(async move {
        if let Err(error) = world.kube.create_manifests(&node, Some(&before)).await {
            eprintln!("warning: the manifests of {}: {error}", node.name);
        }
        world.pause(2).await;
        let stopped = world.update(&node, |machine| {
            for (component, process) in &mut machine.processes {
                process.restarting |= machine.config.components.get(component) != Some(&process.settings);
            }
            machine.processes.iter().filter(|(_, it)| it.restarting).map(|(name, _)| *name).collect::<Vec<_>>()
        });
        world.pause(2).await;
        world.update(&node, |machine| stopped.into_iter().for_each(|component| machine.start(component)));
    });
}

/// Runs a config for a while, and then the one that ran before it, unless another is applied meanwhile.
pub fn try_config(world: &Arc<World>, node: &Arc<Node>, config: Arc<Config>, duration: Duration) {
    let moment = |machine: &Machine| (machine.applies, machine.boots);
    let (before, began) = node.read(|machine| (machine.config.clone(), moment(machine)));
    run_config(world, node, config);
    let (world, node) = (world.clone(), node.clone());
    tokio::spawn(async move {
        tokio::time::sleep(duration).await;
        if node.read(moment) == began {
            run_config(&world, &node, before);
        }
    });
}
