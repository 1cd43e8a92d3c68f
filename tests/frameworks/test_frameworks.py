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


@pytest.mark.parametrize("version", JAVA_VERSIONS)
@pytest.mark.parametrize("form", ["broken", "swapped", "scoped"])
def test_djl(work, djl, version, form):
    (work.folder / "src").symlink_to(EXAMPLES / "djl" / "src")
    java = str(find_jdk(version) / "bin" / "java")
    report = work.diagnose(java, "-cp", djl, "example.Training", form, "1000")
    if form != "broken":
        assert_healthy(report)
        return
    leak = assert_leak(report, 64 * 1024 * 4)
    assert leak["holder"] == "Training.manager -> PtNDManager.resources"
    assert "swap the operands" in leak["remedy"]


@pytest.mark.parametrize("version", ["0.13", "0.12"])
def test_burn(work, version):
    program = burn(version)
    assert_leak(work.diagnose(program, "wgpu", "keep", "300"), 4 * 65536, memory="vulkan:0")
    assert_healthy(work.diagnose(program, "wgpu", "read", "1000"))
    assert_healthy(work.diagnose(program, "ndarray", "unread", "10000"))


@pytest.mark.parametrize("version", JULIA_VERSIONS)
def test_julia_device_buffers(work, version):
    job = (find_julia(version), str(EXAMPLES / "julia" / "device_buffers.jl"))
    [garbage] = problems(work.diagnose(*job, "broken", "150"))
    assert (garbage["cause"], garbage["memory"]) == ("garbage", "opencl:0")
    assert garbage["bytes_per_step"] == pytest.approx(8 * 2**20, rel=0.1)
    assert source_of(garbage["site"]).endswith("GARBAGE")
    assert_healthy(work.diagnose(*job, "freed", "150"))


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
