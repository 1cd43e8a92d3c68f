"""A run's socket and shared memory are closed to other users."""

import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import AGENT, PYTHON, child_named, wait_until

pytestmark = pytest.mark.skipif(
    os.geteuid() != 0, reason="NOT TESTED: becoming another user takes root"
)

NOBODY = 65534
JOB = """
    import os, subprocess, sys
    print(os.getpid(), os.environ["EBBLINE_CHANNEL"], flush=True)
    sys.stdin.readline()
    subprocess.run(["true"])
"""
# The interpreter may lie where the other user cannot read, so it changes user once it has loaded.
AS_NOBODY = f"""
    import ctypes, errno, glob, os, socket, sys
    libc = ctypes.CDLL(None, use_errno=True)
    libc.shmat.restype = ctypes.c_long
    os.setgroups([]), os.setgid({NOBODY}), os.setuid({NOBODY})
    channel = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
"""


@pytest.fixture
def run(work):
    command = work.command(PYTHON, work.script(JOB), options=["--collect"])
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, text=True, **pipes) as process:
        process.job, process.variable = process.stdout.readline().split()
        process.channel, _, process.board = process.variable.partition("+")
        yield process


def as_nobody(work, script, *arguments):
    return [PYTHON, work.script(AS_NOBODY, script, name="other.py"), *arguments]


@pytest.mark.parametrize(("user", "is_watched"), [(0, True), (NOBODY, False)])
def test_only_the_same_users_program_joins_a_run(work, run, user, is_watched):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        variables = {"LD_PRELOAD": shutil.copy(AGENT, folder), "EBBLINE_CHANNEL": run.variable}
        maps = subprocess.check_output(["/bin/cat", "/proc/self/maps"], env=variables, user=user)
    assert AGENT.name.encode() in maps
    assert (b"memfd:ebbline" in maps, b"SYSV" in maps) == (is_watched, is_watched)


def test_the_collector_hangs_up_on_another_user(work, run):
    script = """
        channel.connect("\\0" + sys.argv[1])
        channel.settimeout(20)
        print(channel.recv(1))
    """
    assert work.execute(as_nobody(work, script, run.channel)).stdout == "b''\n"


def test_another_user_cannot_map_the_memory(work, run):
    mappings = Path(f"/proc/{run.job}/map_files").iterdir()
    [segment] = [path for path in mappings if "memfd:ebbline" in str(path.readlink())]
    script = """
        print(os.access(sys.argv[1], os.R_OK), libc.shmat(int(sys.argv[2]), None, 0o10000))
        print(errno.errorcode[ctypes.get_errno()])
    """
    result = work.execute(as_nobody(work, script, segment, run.board))
    assert result.stdout.split() == ["False", "-1", "EACCES"], result.stderr


def test_whoever_takes_a_dead_collectors_name_gets_nothing(work, run):
    os.kill(child_named(run.pid, "ebb-collector"), signal.SIGKILL)
    wait_until(lambda: run.channel not in Path("/proc/net/unix").read_text())
    script = """
        channel.bind("\\0" + sys.argv[1])
        channel.listen()
        channel.settimeout(20)
        print(flush=True)
        print(channel.accept()[0].recv(1))
    """
    command = as_nobody(work, script, run.channel)
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as other:
        other.stdout.readline()
        run.communicate("\n", timeout=60)
        assert (run.returncode, other.stdout.read()) == (0, "b''\n")
