"""Small machines, played by folders: control groups, and a disk that can fill."""

import shlex
import subprocess
from contextlib import suppress
from pathlib import Path
from shutil import which

from tests.support.processes import EMSERVICE, Server

_OWN_MOUNTS = ["unshare", "--map-root-user", "--mount"]


def control_groups(folder: Path, cgroup: str, mounts: dict[str, str], files: dict[str, object]) -> Path:
    """A stand-in for /proc/self. `mounts` gives each mounted folder's "ROOT TYPE OPTIONS"."""
    lines = ["22 1 8:1 / / rw,relatime shared:1 - ext4 /dev/sda1 rw"]
    for name, mount in mounts.items():
        root, kind, options = mount.split()
        lines.append(f"30 22 0:26 {root} {folder / name} rw,nosuid shared:4 - {kind} cgroup {options}")
    for name, content in (files | {"proc/cgroup": cgroup, "proc/mountinfo": "\n".join(lines)}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"{content}\n")
    return folder / "proc"


def can_mount() -> bool:
    return (
        bool(which("unshare")) and not subprocess.run([*_OWN_MOUNTS, "true"], capture_output=True).returncode
    )


class SmallDiskServer(Server):
    """`emservice serve` with its data folder on a 64 MiB disk, which only its own processes see."""

    def __init__(self, folder: Path, *, program: str = EMSERVICE, **settings) -> None:
        (data := folder / "data").mkdir(parents=True)
        inside = f'mount -t tmpfs -o size=64m tmpfs {shlex.quote(str(data))} && exec "$0" "$@"'
        super().__init__(folder, program=[*_OWN_MOUNTS, "sh", "-c", inside, program], **settings)

    def fill_disk(self) -> Path:
        """Returns the file that fills it."""
        filler = Path(f"/proc/{self.popen.pid}/root{self.folder}/data/filler")
        with filler.open("wb", buffering=0) as file, suppress(OSError):
            for _ in range(65):
                file.write(bytes(2**20))
        return filler
