"""A part of the run is killed or stopped, or the disk fills. `make stress` does more of each."""

import os
import random
import signal
import time

import pytest
from harness import PYTHON, assert_leak, child_named, wait_until

KILLS = int(os.environ.get("KILLS", "6"))
STOP_SECONDS = float(os.environ.get("STOP_SECONDS", "6"))

JOB = """
    import ebbline, os, select, sys, time
    worker = os.fork()
    if worker:
        print(os.getpid(), worker, flush=True)
    kept, steps = [], 0
    while not select.select([sys.stdin], [], [], 0.002)[0]:
        kept.append(bytes(20_000 * bool(worker)))  # LEAK
        steps += 1
        if worker:
            ebbline.step()
            with open("times", "a") as times:
                print(time.monotonic(), file=times)
        else:
            kept.clear()
    if worker:
        print(steps)
"""


def step_times(work):
    path = work.folder / "times"
    return [float(line) for line in path.read_text().split()] if path.exists() else []


@pytest.mark.parametrize("seed", range(KILLS))
def test_a_kill_at_a_random_moment(work, seed):
    victim = ["job", "worker", "collector"][seed % 3]
    with work.start(PYTHON, work.script(JOB)) as run:
        pids = dict(zip(["job", "worker"], map(int, run.stdout.readline().split()), strict=True))
        pids["collector"] = child_named(run.pid, "ebb-collector")
        time.sleep(random.Random(seed).uniform(0, 2.5))
        os.kill(pids[victim], signal.SIGKILL)
        moment = time.monotonic()
        time.sleep(0.1)
        output, summary = run.communicate("\n", timeout=60)
    report, times = work.report(), step_times(work)
    assert run.returncode == (137 if victim == "job" else 0), summary
    if victim == "collector":
        assert int(output) == len(times)
        # A second on an idle machine, which `make stress` holds it to.
        lost = float(os.environ.get("MOST_SECONDS_LOST", "3"))
        recorded = report["steps"]["count"] if report["steps"]["source"] == "api" else 0
        assert recorded >= sum(step < moment - lost for step in times)
        assert "the collector died" in summary
        assert any("the recording stops after" in spot for spot in report["blind_spots"])
    else:
        assert report["job"]["finished"]
        assert not times or report["steps"]["count"] - len(times) in (0, 1)


def test_a_collector_that_stands_still(work):
    with work.start(PYTHON, work.script(JOB)) as run:
        wait_until(lambda: len(step_times(work)) > 100)
        collector = child_named(run.pid, "ebb-collector")
        os.kill(collector, signal.SIGSTOP)
        time.sleep(STOP_SECONDS)
        resumed = time.monotonic()
        os.kill(collector, signal.SIGCONT)
        time.sleep(1)
        output, _ = run.communicate("\n", timeout=60)
    assert any(resumed - 1 < step < resumed for step in step_times(work))
    report = work.report()
    assert report["steps"]["count"] == int(output.split()[-1])
    assert_leak(report, 20_040)
    assert any("the collector stood still" in spot for spot in report["blind_spots"])


BURST_OF_STACKS = """
    import ebbline, time
    time.sleep(3.5)  # from here on, the small blocks of imports get stacks
    print(flush=True)
    input()
    import torch
"""


@pytest.mark.parametrize(("device", "memory"), [("cpu", "host"), ("cuda", "cuda:0")])
def test_a_burst_of_stacks_crowds_out_no_steps_or_tensors(work, torch_driver, device, memory):
    job = f"""
        kept = []
        for _ in range(40):
            kept.append(torch.empty(2**18, device={device!r}))  # LEAK
            ebbline.step()
        print(flush=True)
    """
    report = work.diagnose_with_a_lag(BURST_OF_STACKS, job, env=torch_driver)
    assert report["steps"]["count"] == 40
    assert_leak(report, 2**20, memory=memory)


def test_a_full_disk(work):
    if work.execute(["unshare", "-Urm", "true"]).returncode != 0:
        pytest.skip("NOT TESTED: this machine gives no mount namespace")
    job = work.script("""
        import ebbline, os, time
        kept = []
        for step in range(1000):
            if step == 500:
                os.system("cat /dev/zero > disk/filler 2>/dev/null")
            kept.append(bytes(20_000))  # LEAK
            time.sleep(0.004)
            ebbline.step()
        print("done")
    """)
    work.recording = work.folder / "disk" / "run.ebb"
    script = 'mkdir disk && mount -t tmpfs -o size=4m none disk && "$@" && cp disk/run.ebb* .'
    result = work.execute(["unshare", "-Urm", "sh", "-c", script, "sh", *work.command(PYTHON, job)])
    assert (result.returncode, result.stdout) == (0, "done\n")
    assert "the rest of the job was not recorded" in result.stderr and "full" in result.stderr
    report = work.report("run.ebb")
    assert_leak(report, 20_040)
    assert any("the recording stops after" in spot for spot in report["blind_spots"])
