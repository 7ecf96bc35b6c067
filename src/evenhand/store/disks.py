"""What kind of disk a folder is on."""

import re
from pathlib import Path

import psutil

_SHARED = re.compile(r"nfs|cifs|smb|afp|webdav|9p|lustre|gpfs|beegfs|ceph|gluster|sshfs|virtiofs|^afs$")


def on_network_disk(folder: Path) -> bool:
    """Return whether a folder is on a disk that other machines share."""
    folder = folder.resolve()
    mounts = [each for each in psutil.disk_partitions(all=True) if folder.is_relative_to(each.mountpoint)]
    if not mounts:
        return folder.drive.startswith("\\\\")  # A Windows share.
    mount = max(reversed(mounts), key=lambda each: len(each.mountpoint))  # A later mount covers an earlier one.
    return bool(_SHARED.search(mount.fstype.lower())) or "remote" in mount.opts.split(",")
