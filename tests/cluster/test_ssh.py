"""cluster/ssh.py through an sshd of the test's own."""

import os
from pathlib import Path

import pytest

pytestmark = pytest.mark.cluster


@pytest.fixture
def ssh_config(site):
    folder, port = site.folder, site.free_port()
    for name in ("host", "user"):
        site.run(site.program("ssh-keygen"), "-t", "ed25519", "-N", "", "-f", name).check_returncode()
    (folder / "known_hosts").write_text(f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}")
    # A login inherits nothing, and would not find the tests' own encoder.
    passed = " ".join(
        f"{name}={os.environ[name]}" for name in ("HF_HUB_CACHE", "HF_HUB_OFFLINE", "TFR_CACHE")
    )
    (folder / "sshd_config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host\nAuthorizedKeysFile {folder}/user.pub\n"
        f"AuthenticationMethods publickey\nStrictModes no\nPidFile none\nSetEnv {passed}\n"
    )
    (folder / "ssh_config").write_text(
        f"Port {port}\nIdentityFile {folder}/user\nUserKnownHostsFile {folder}/known_hosts\n"
    )
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)  # the system's service would have made it
    site.environment.pop("SSH_AUTH_SOCK", None)
    site.start(site.program("sshd"), "-D", "-e", "-f", folder / "sshd_config")
    site.wait_for_port(port)
    return folder / "ssh_config"


def test_a_submitted_fit_runs_on_ssh_hosts(site, ssh_config, corpus, check_predictions):
    scheduler = site.set_up("ssh.py", "127.0.0.1", "127.0.0.1", "--ssh-config", ssh_config)
    assert site.listening_addresses(scheduler) == {"127.0.0.1"}
    site.tfr("submit", "--scheduler", scheduler, "fit", *corpus, "--out", "run")
    site.wait_for_run("run")
    check_predictions(site.folder / "run/predictions.csv")
