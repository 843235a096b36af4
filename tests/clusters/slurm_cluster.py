"""A SLURM of one node, with its own munge, on a host that has only its loopback."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.clusters.hosts import NAMES
from tests.pipelines import environment, eventually

_CONFIGURATION = """ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthInfo=socket={folder}/munge,cred_expire=5
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
SlurmctldLogFile={folder}/slurmctld.log
SlurmdLogFile={folder}/slurmd.log
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=1,batch_sched_delay=0
TmpFS={folder}
MailProg=/bin/true
NodeName={host} NodeAddr=127.0.0.1 CPUs=4 RealMemory=16000 TmpDisk=20000 State=UNKNOWN {node}
PartitionName=main Nodes={host} Default=YES MaxTime=120 State=UP
{more}
"""


class SlurmCluster:
    def __init__(self, hosts, more="TaskPlugin=task/none", node=""):
        self._hosts, self.folder = hosts, Path(tempfile.mkdtemp(prefix="slurm-"))  # A socket's path must be short.
        (self.folder / "slurm.conf").write_text(
            _CONFIGURATION.format(host=NAMES[0], folder=self.folder, more=more, node=node)
        )
        (self.folder / "key").write_bytes(os.urandom(128))
        (self.folder / "key").chmod(0o600)
        self._variables = {"SLURM_CONF": str(self.folder / "slurm.conf"), "MPIRNA_RECORDS": "/dev/shm/records"}
        (self.folder / "spool").mkdir()
        self._hurried = set()
        files = {"socket": "munge", "key-file": "key", "pid-file": "munge.pid", "seed-file": "seed"}
        self._daemons = [
            self._start("munged", "-F", "--force", *(f"--{a}={self.folder / b}" for a, b in files.items()))
        ]
        assert eventually((self.folder / "munge").exists)
        self._daemons += [self._start("slurmctld", "-D"), self._start("slurmd", "-D")]
        assert eventually(lambda: self.run("sinfo", "-h", "-o", "%t").stdout.strip() == "idle")

    def run(self, *words, cwd="/", **variables):
        command = [*self._hosts.enter(NAMES[0]), f"--wdns={cwd}", *map(str, words)]
        return subprocess.run(command, env=environment(**self._variables | variables), capture_output=True, text=True)

    def job(self, number):
        text = self.run("scontrol", "--oneliner", "show", "job", number).stdout
        return dict(word.partition("=")[::2] for word in text.split())

    def hurry(self, number):
        """SLURM holds a requeued job back for minutes. Returns the job's state."""
        job = self.job(number)
        if job["JobState"] == "PENDING" and job["Restarts"] != "0" and (number, job["Restarts"]) not in self._hurried:
            self._hurried.add((number, job["Restarts"]))
            self.run("scontrol", "update", f"JobId={number}", "StartTime=now+4")
        return job["JobState"]

    def wait_for(self, number):
        """Returns the job's last state."""
        ends = ("COMPLETED", "FAILED", "CANCELLED", "TIMEOUT")
        assert eventually(lambda: self.hurry(number) in ends, seconds=400, pause=0.5), self.job(number)
        return self.job(number)["JobState"]

    def close(self):
        self.run("scancel", "--user=root")
        for daemon in reversed(self._daemons):
            daemon.terminate()
            daemon.wait()
        shutil.rmtree(self.folder)

    def _start(self, *words):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        return subprocess.Popen([*self._hosts.enter(NAMES[0]), *words], env=os.environ | self._variables, **quiet)
