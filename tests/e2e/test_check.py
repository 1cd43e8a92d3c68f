"""`ebbline check`, and the pytest plugin."""

import json
import os
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest
from harness import EBBLINE, PROGRAMS, PYTHON, ROOT

FIXTURE = ROOT / "tests" / "fixtures" / "format-1.ebb"

JOB = """
    import ebbline, time
    kept = []
    for step in range({steps}):
        {line}
        time.sleep(0.002)
        ebbline.step()
"""
HEALTHY = JOB.format(steps=40, line="pass")
LEAKING = JOB.format(steps=40, line="kept.append(bytes(2**20))")
TOO_SHORT = JOB.format(steps=3, line="pass")


@pytest.mark.parametrize(
    ("job", "code", "bisect_code"), [(HEALTHY, 0, 0), (LEAKING, 1, 1), (TOO_SHORT, 3, 125)]
)
def test_exit_codes(work, job, code, bisect_code):
    report = work.diagnose_python(job)
    result = work.ebbline("check", "--json", work.recording)
    assert (result.returncode, json.loads(result.stdout)) == (code, report)
    assert work.ebbline("check", "--bisect", work.recording).returncode == bisect_code


def test_an_unreadable_recording_is_no_bad_commit(work):
    assert work.ebbline("check", "absent.ebb").returncode == 2
    assert work.ebbline("check", "--bisect", "absent.ebb").returncode == 125


@pytest.mark.parametrize(
    ("size", "code"),
    [
        ("64KiB", 0),
        ("64 kb/step", 0),
        ("51000", 0),
        ("48k", 1),
        ("0", 1),
        ("-1", 2),
        ("5%", 2),
        ("", 2),
    ],
)
def test_max_growth_replaces_the_default_bars(work, size, code):
    assert work.ebbline("check", "--max-growth", size, FIXTURE).returncode == code


def test_max_growth_makes_a_problem_of_a_note(work):
    source = (
        (PROGRAMS / "prints_steps.cc").read_text().replace("1 << 20", "88").replace("60", "300")
    )
    work.execute(["g++", "-g", work.script(source, name="slight.cc"), "-o", "slight"], check=True)
    work.diagnose("./slight")
    assert work.ebbline("check", work.recording).returncode == 0
    strict = work.ebbline("check", "--max-growth", "16B", work.recording)
    assert strict.returncode == 1 and "past the --max-growth of 16" in strict.stdout
    meant = work.ebbline("check", "--max-growth=16", "--ignore=slight.cc", work.recording)
    assert meant.returncode == 0


def test_weak_growth_past_max_growth_is_inconclusive(work):
    work.diagnose_python(JOB.format(steps=600, line="kept.append(step / 3)"))
    assert work.ebbline("check", work.recording).returncode == 0
    assert work.ebbline("check", "--max-growth", "16B", work.recording).returncode == 3


def test_git_bisect_finds_the_commit(work):
    def git(*arguments):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        return subprocess.check_output(["git", *identity, *arguments], cwd=work.folder, text=True)

    git("init", "-q")
    for number, job in enumerate([HEALTHY, HEALTHY, TOO_SHORT, HEALTHY, LEAKING, LEAKING]):
        work.script(job, f"# {number}\n")
        git("add", "job.py")
        git("commit", "-qm", f"number {number}")
    git("bisect", "start", "HEAD", "HEAD~5")
    trial = f"{EBBLINE} run --force -o b.ebb -- {PYTHON} job.py; {EBBLINE} check --bisect b.ebb"
    assert work.execute(["git", "bisect", "run", "sh", "-c", trial]).returncode == 0
    assert git("log", "-1", "--format=%s", "bisect/bad") == "number 4\n"


SUITE = """
    import logging, pathlib, unittest, warnings
    import pytest
    KEPT = []
    IS_SKIPPED = True

    @pytest.fixture
    def counted():
        with open("set-ups", "a") as log:
            log.write("x")

    @pytest.mark.ebbline
    def test_tidy(counted, request):
        assert request.config.getoption("--flavour") == "mint"
        logging.warning("x" * 5000)
        warnings.warn("y" * 5000)
        print("z" * 5000)
        bytes(2**20)

    @pytest.mark.ebbline(steps=40)
    @pytest.mark.parametrize("size", [2**20])
    def test_leaks(size):
        KEPT.append(bytes(size))

    @pytest.mark.ebbline(steps=40, max_growth="2MiB")
    def test_allowed():
        KEPT.append(bytes(2**20))

    @pytest.mark.ebbline
    def test_wrong():
        assert 1 + 1 == 3

    @pytest.mark.ebbline
    def test_skips_itself():
        pytest.skip("no data")

    @pytest.mark.ebbline
    @pytest.mark.skipif("IS_SKIPPED", reason="marked")
    def test_marked_skip():
        pass

    @pytest.mark.ebbline(steps=2)
    def test_bad_mark():
        pass

    @pytest.mark.ebbline(steps=40)
    class TestCase(unittest.TestCase):
        def test_unittest(self):
            KEPT.append(bytes(2**20))

    def test_unmarked():
        assert KEPT == []
"""


@pytest.mark.parametrize("options", [[], ["-n", "2"]])
def test_the_pytest_plugin(work, options):
    work.script(SUITE, name="test_suite.py")
    work.script("def pytest_addoption(parser): parser.addoption('--flavour')", name="conftest.py")
    command = [PYTHON, "-m", "pytest", "-p", "ebbline.pytest_plugin", "--strict-markers", *options]
    path = f"{Path(EBBLINE).parent}:{os.environ['PATH']}"
    result = work.execute(
        [*command, "--flavour", "mint", "--junitxml=out.xml"],
        {"PATH": path, "TMPDIR": str(work.folder)},
    )
    assert result.returncode == 1, result.stdout + result.stderr
    cases = ElementTree.parse(work.folder / "out.xml").iter("testcase")
    outcomes = {case.get("name"): [(one.tag, one.text) for one in case] for case in cases}
    assert outcomes["test_tidy"] == outcomes["test_allowed"] == outcomes["test_unmarked"] == []
    for name, outcome, words in [
        ("test_leaks[1048576]", "failure", "KEPT.append(bytes(size))"),
        ("test_unittest", "failure", "grows by 1.0 MiB a step"),
        ("test_wrong", "failure", "assert (1 + 1) == 3"),
        ("test_skips_itself", "skipped", "no data"),
        ("test_marked_skip", "skipped", "marked"),
        ("test_bad_mark", "failure", "at least 10"),
    ]:
        [(tag, text)] = outcomes[name]
        assert tag == outcome and words in text, (name, text)
    assert (work.folder / "set-ups").read_text() == "x"
    assert len(list(work.folder.glob("ebbline-pytest-*/test.ebb"))) == 2
