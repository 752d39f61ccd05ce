"""Backing up and restoring a host's state folder."""

import shutil

from agent_bridge.system import folders


def stop_relay(project):
    if project.control.is_running():
        project.kill_relay()
    project.stop_daemon()


def back_up(project):
    """Stop the relay, and return a copy of the state folder."""
    stop_relay(project)
    return shutil.copytree(project.state, project.world.root / "backup")


def restore(project, backup, *, new_machine=False):
    """Put the backup in the state folder's place. A new machine has nothing in the user's data folder."""
    stop_relay(project)
    folders.delete(project.state)
    shutil.copytree(backup, project.state)
    if new_machine:
        folders.delete(project.world.root / "data")


def kick_after_backup(world, host, role):
    """Make a backup, then let qa join and kick a peer. Returns the backup."""
    backup = back_up(host)
    host.host()
    world.join(host, "qa")
    host.api().kick(role)
    return backup


def roles(project):
    """Return the other peers' roles, after a sync."""
    return [peer.role for peer in project.api().status().peers if peer.peer_id != project.peer_id]
