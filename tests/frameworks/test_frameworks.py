"""The examples on real DJL, Burn and Julia. `make test-frameworks` builds and runs them."""

import os
import subprocess

import pytest
from harness import PROGRAMS, ROOT, Workspace, assert_healthy, assert_leak, problems, source_of
from runtimes import CACHE, JAVA_VERSIONS, JULIA_VERSIONS, find_jdk, find_julia, find_program

EXAMPLES = ROOT / "examples"
RUNS = int(os.environ.get("RUNS", "100"))


@pytest.fixture
def work(tmp_path):
    return Workspace(tmp_path)


@pytest.fixture(scope="session")
def djl():
    folder = EXAMPLES / "djl"
    goals = ["compile", "dependency:build-classpath", "-Dmdep.outputFile=target/classpath"]
    subprocess.run([find_program("mvn"), "-q", "-B", *goals], cwd=folder, check=True)
    return f"{folder}/target/classes:{(folder / 'target/classpath').read_text()}"


def burn(version):
    command = [find_program("cargo"), "build", "-q", "--release", "--locked"]
    folder = EXAMPLES / "burn" / version
    subprocess.run([*command, "--target-dir", CACHE / "burn"], cwd=folder, check=True)
    return str(CACHE / "burn" / "release" / f"inference-{version.replace('.', '-')}")


def assert_diff_names(work, fault, broken):
    """The latest recording is of a fixed form."""
    [new] = work.diff(work.recording, broken)["problems"]
    assert (new["change"], new["after"]) == ("new", fault)


@pytest.mark.parametrize("version", JAVA_VERSIONS)
def test_djl(work, djl, version):
    (work.folder / "src").symlink_to(EXAMPLES / "djl" / "src")
    job = (str(find_jdk(version) / "bin" / "java"), "-cp", djl, "example.Training")
    leak = assert_leak(work.diagnose(*job, "broken", "1000"), 64 * 1024 * 4)
    assert leak["holder"] == "Training.manager -> PtNDManager.resources"
    assert "swap the operands" in leak["remedy"]
    broken = work.keep("broken.ebb")
    for form in ("swapped", "scoped"):
        assert_healthy(work.diagnose(*job, form, "1000"))
        assert_diff_names(work, leak, broken)
        work.keep(f"{form}.ebb")
    assert work.diff("swapped.ebb", "scoped.ebb")["verdict"] == "unchanged"


def test_burn(work):
    for version in ("0.12", "0.13"):
        program = burn(version)
        report = work.diagnose(program, "wgpu", "keep", "300")
        leak = assert_leak(report, 4 * 65536, memory="vulkan:0")
        broken = work.keep(f"{version}.ebb")
        assert_healthy(work.diagnose(program, "wgpu", "read", "1000"))
        assert_diff_names(work, leak, broken)
        assert_healthy(work.diagnose(program, "ndarray", "unread", "10000"))
    assert [one["change"] for one in work.diff("0.12.ebb", "0.13.ebb")["problems"]] == ["same"]


@pytest.mark.parametrize("version", JULIA_VERSIONS)
def test_julia_device_buffers(work, version):
    job = (find_julia(version), str(EXAMPLES / "julia" / "device_buffers.jl"))
    [garbage] = problems(work.diagnose(*job, "broken", "150"))
    assert (garbage["cause"], garbage["memory"]) == ("garbage", "opencl:0")
    assert garbage["bytes_per_step"] == pytest.approx(8 * 2**20, rel=0.1)
    assert source_of(garbage["site"]).endswith("GARBAGE")
    broken = work.keep("broken.ebb")
    assert_healthy(work.diagnose(*job, "freed", "150"))
    assert_diff_names(work, garbage, broken)


def assert_always_finishes(work, jobs, last_words):
    probes = 0
    for run in range(RUNS):
        options = ["--collect"] if run % 4 >= 2 else []
        result = work.run(*jobs[run % 2], options=options)
        assert result.returncode == 0, result.stderr
        assert last_words in result.stdout
        probes += work.report()["probes"]["count"]
    assert probes >= RUNS / 4


def test_many_runs_of_java_threads(work):
    subprocess.run(
        [find_jdk("17") / "bin/javac", "-d", work.folder, PROGRAMS / "Jobs.java"], check=True
    )
    jobs = [
        (str(find_jdk(version) / "bin/java"), "Jobs", "threads", "40") for version in JAVA_VERSIONS
    ]
    assert_always_finishes(work, jobs, "1 thread")


def test_many_runs_of_julia_tasks(work):
    script = str(PROGRAMS / "jobs.jl")
    jobs = [(find_julia(version), "-t4", script, "tasks", "40") for version in JULIA_VERSIONS]
    assert_always_finishes(work, jobs, "finalizers ran")
