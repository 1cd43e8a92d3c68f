"""Other people's test suites give the same results under ebbline as without it."""

import subprocess
from xml.etree import ElementTree

import pytest
from harness import ENVIRONMENT, PYTHON

SYSTEM_PYTHON = "/usr/bin/python3"
CPYTHON_SUITES = [
    "test_threading",
    "test_subprocess",
    "test_signal",
    "test_gc",
    "test_multiprocessing_fork",
    "test_multiprocessing_spawn",
]

# docs/safety.md gives the reason for each.
EXPECTED_DIFFERENCES = set()


def outcomes(work, command):
    results = work.folder / "results.xml"
    results.unlink(missing_ok=True)
    with (work.folder / "log").open("a") as log:
        streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
        subprocess.run(command, cwd=work.folder, env=ENVIRONMENT, timeout=3600, **streams)
    return {
        f"{case.get('classname', '')}.{case.get('name')}".lstrip("."): sorted(
            {part.tag for part in case} & {"failure", "error", "skipped"}
        )
        for case in ElementTree.parse(results).iter("testcase")
    }


def assert_same_results(work, command):
    bare = outcomes(work, command)
    watched = outcomes(work, work.command(*command))
    assert len(bare) > 20
    different = {name for name in bare | watched if bare.get(name) != watched.get(name)}
    print(f"{len(bare)} tests, of which these differ: {sorted(different)}")
    assert {
        name for name in different if name.rpartition(".")[2] not in EXPECTED_DIFFERENCES
    } == set()


@pytest.mark.parametrize("suite", CPYTHON_SUITES)
def test_cpython(work, suite):
    if work.execute([SYSTEM_PYTHON, "-c", f"import test.{suite}"]).returncode != 0:
        pytest.skip("NOT TESTED: the system's Python lacks its test suite")
    assert_same_results(
        work, [SYSTEM_PYTHON, "-m", "test", f"--junit-xml={work.folder}/results.xml", suite]
    )


def test_numpy(work):
    choice = ["--pyargs", "numpy._core", "-m", "not slow", "-p", "no:cacheprovider"]
    assert_same_results(work, [PYTHON, "-m", "pytest", "-q", "--junitxml=results.xml", *choice])
