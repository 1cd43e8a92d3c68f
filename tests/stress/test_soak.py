"""Ten million steps in an hour, while a second ebbline watches the first."""

import os
import re
import subprocess
import time
from pathlib import Path

from harness import (
    EBBLINE,
    ENVIRONMENT,
    PROGRAMS,
    ROOT,
    assert_healthy,
    child_named,
    problems,
    wait_until,
)

SECONDS = int(os.environ.get("SOAK_SECONDS", "3600"))
STEPS = SECONDS * 10_000_000 // 3600
MIB = 2**20


def resident(pid):
    return 1024 * int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


def test_everything_stays_flat(work):
    compiler = ["g++", "-std=c++20", "-O2", "-g", f"-I{ROOT}/include"]
    work.execute([*compiler, PROGRAMS / "steady.cc", "-o", "steady"], check=True)
    inner = work.command("./steady", str(STEPS), str(SECONDS))
    command = [EBBLINE, "run", "-o", "outer.ebb", "--", *inner]
    with (
        subprocess.Popen(
            command, cwd=work.folder, env=ENVIRONMENT, stdout=subprocess.PIPE
        ) as outer,
        subprocess.Popen(["cat"], stdin=outer.stdout, stdout=subprocess.DEVNULL),
    ):
        run = wait_until(lambda: child_named(outer.pid, "ebbline"))
        wait_until(lambda: child_named(run, "steady"))
        pids = {
            name: child_named(run, name)
            for name in ("steady", "ebb-collector", "ebb-lookout", "ebb-relay")
        }
        sizes = {name: [] for name in [*pids, "recording"]}
        start = time.monotonic()
        for twentieth in range(1, 20):
            time.sleep(max(start + SECONDS * twentieth / 20 - time.monotonic(), 0))
            for name, pid in pids.items():
                sizes[name].append(resident(pid))
            sizes["recording"].append(work.recording.stat().st_size)
            assert_healthy(work.report())
    assert outer.returncode == 0
    for name, series in sizes.items():
        print(
            f"{name}: {series[4] / MIB:.2f} MiB after a quarter, {series[-1] / MIB:.2f} at the end"
        )
    assert {
        name: series for name, series in sizes.items() if series[-1] > series[4] + 2 * MIB
    } == {}
    report = work.report()
    assert_healthy(report)
    assert report["steps"]["count"] == STEPS

    of_ebbline = work.report("outer.ebb")
    assert pids["ebb-collector"] in [one["pid"] for one in of_ebbline["balance"]["processes"]]
    assert problems(of_ebbline) == []
    # The job has the inner agent, and so is all that the outer one cannot vouch for.
    assert all(doubt.startswith("steady") for doubt in of_ebbline["doubts"])
