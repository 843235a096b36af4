"""Two hosts on this machine, each with its own name, network, shared memory and scratch, joined by one cable."""

import os
import subprocess
from contextlib import suppress
from pathlib import Path

import psutil

from tests.pipelines import MPIRNA, environment, script

NAMES = ("hosta", "hostb")
DISK_BYTES = 200 << 20


class Hosts:
    """`shared` is a small disk that both see, and `scratch` one that each has for itself."""

    def __init__(self, folder):
        self.scratch, self.shared, self._holders = folder / "scratch", folder / "shared", {}
        for path in (self.scratch, self.shared):
            path.mkdir(parents=True)
        for name in NAMES:
            is_first = not self._holders
            disks = [self.scratch, "/dev/shm", *[self.shared] * is_first]
            steps = [f"hostname {name}", "ip link set lo up"]
            steps += [f"mount -t tmpfs -o size={DISK_BYTES} tmpfs {disk}" for disk in disks]
            inside = [] if is_first else ["nsenter", "--mount", f"--target={self.pid_of(NAMES[0])}"]
            unshare = [
                "unshare",
                "--net",
                "--uts",
                "--ipc",
                "--mount",
                "sh",
                "-ec",
                "; ".join([*steps, "echo", "exec cat"]),
            ]
            self._holders[name] = subprocess.Popen([*inside, *unshare], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            assert self._holders[name].stdout.readline()
        self.run(
            NAMES[0],
            "ip",
            "link",
            "add",
            "eth0",
            "type",
            "veth",
            "peer",
            "name",
            "eth0",
            "netns",
            self.pid_of(NAMES[1]),
        )
        for number, name in enumerate(NAMES, 1):
            self.run(name, "ip", "address", "add", f"192.0.2.{number}/24", "dev", "eth0")
            self.run(name, "ip", "link", "set", "eth0", "up")
        self._agent = script(folder / "enter", f'shift\nexec {" ".join(self.enter(NAMES[1]))} sh -c "$*"')

    def pid_of(self, name):
        return self._holders[name].pid

    def enter(self, name):
        return ["nsenter", "--net", "--uts", "--ipc", "--mount", f"--target={self.pid_of(name)}"]

    def run(self, name, *words):
        return subprocess.check_output([*self.enter(name), *map(str, words)], text=True)

    def seen_from_outside(self, path, name=NAMES[0]):
        return Path(f"/proc/{self.pid_of(name)}/root{path}")

    def start(self, sizes, *arguments, limits=None, log, **variables):
        """mpirun on the first host. `sizes` are each host's ranks."""
        places = ",".join(f"{name}:{size}" for name, size in zip(NAMES, sizes, strict=True) if size)
        mpirun = ["mpirun", "--host", places, "--mca", "plm_rsh_agent", self._agent, "--mca", "btl", "self,vader,tcp"]
        command = [*self.enter(NAMES[0]), *mpirun, "-np", sum(sizes), MPIRNA, *arguments, "--scratch", self.scratch]
        variables = environment(limits, MPIRNA_RECORDS="/dev/shm/records", **variables)
        with log.open("w") as out:
            return subprocess.Popen(
                list(map(str, command)), env=variables, stdin=subprocess.DEVNULL, stdout=out, stderr=out
            )

    def set_link(self, state):
        self.run(NAMES[1], "ip", "link", "set", "eth0", state)

    def segments(self, name):
        """Each as its size and its permissions."""
        rows = map(str.split, self.run(name, "cat", "/proc/sysvipc/shm").splitlines()[1:])
        return [(int(row[3]), row[2]) for row in rows]

    def processes(self):
        """All that were started on the hosts."""
        holders = [holder.pid for holder in self._holders.values()]
        spaces, found = {os.readlink(f"/proc/{pid}/ns/ipc") for pid in holders}, []
        for pid in set(psutil.pids()) - set(holders):
            with suppress(OSError, psutil.Error):
                found += [psutil.Process(pid)] * (os.readlink(f"/proc/{pid}/ns/ipc") in spaces)
        return found

    def leftovers(self):
        files = [path for name in NAMES for path in self.seen_from_outside(self.scratch, name).iterdir()]
        return [*self.processes(), *(segment for name in NAMES for segment in self.segments(name)), *files]

    def close(self):
        for process in self.processes():
            with suppress(psutil.Error):
                process.kill()
        for holder in self._holders.values():
            holder.communicate()
