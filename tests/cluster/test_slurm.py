"""cluster/slurm.py on a Slurm of the test's own, with one node."""

import getpass
import os
import socket

import pytest

pytestmark = pytest.mark.cluster

CONFIGURATION = """\
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={controller_port}
SlurmdPort={node_port}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
MpiDefault=none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
NodeName={host} NodeAddr=127.0.0.1 CPUs=2 RealMemory=8192
PartitionName=main Nodes=ALL Default=YES State=UP
"""


@pytest.fixture
def slurm(site):
    folder, host = site.folder, socket.gethostname().partition(".")[0]
    key = folder / "munge.key"
    key.write_bytes(os.urandom(128))
    key.chmod(0o600)
    files = [f"--{name}-file={folder}/munge.{name}" for name in ("key", "pid", "seed")]
    # Without --force, it insists that every user can reach its socket. This one is the test's alone.
    site.start(site.program("munged"), "--foreground", "--force", f"--socket={folder}/munge.socket", *files)
    site.wait_until((folder / "munge.socket").exists)
    ports = {"controller_port": site.free_port(), "node_port": site.free_port()}
    configuration = folder / "slurm.conf"
    configuration.write_text(CONFIGURATION.format(host=host, user=getpass.getuser(), folder=folder, **ports))
    site.environment["SLURM_CONF"] = str(configuration)
    site.start(site.program("slurmctld"), "-D", "-c")
    site.wait_for_port(ports["controller_port"])
    site.start(site.program("slurmd"), "-D")
    site.wait_until(lambda: site.run("sinfo", "--noheader", "--format=%T").stdout.strip() == "idle")


@pytest.mark.usefixtures("slurm")
def test_a_fit_runs_in_slurm_jobs_that_end_with_the_script(site, corpus, check_predictions):
    def jobs():
        return site.run("squeue", "--noheader", "--format=%T").stdout.split()

    scheduler = site.set_up("slurm.py", "--host", "127.0.0.1", "--jobs", 2, "--cores", 1, "--memory", "2GiB")
    site.wait_until(lambda: jobs() == ["RUNNING", "RUNNING"])
    assert site.listening_addresses(scheduler) == {"127.0.0.1"}
    site.tfr("fit", *corpus, "--scheduler", scheduler, "--out", "run")
    check_predictions(site.folder / "run/predictions.csv")
    site.stop(site.servers.pop())
    site.wait_until(lambda: not jobs())
    assert not scheduler.exists()
