"""Recordings from elsewhere, and the quick forms of the fuzzers."""

import os
import shutil
import sqlite3
import struct
from contextlib import closing

import pytest
from harness import ROOT

JOURNAL_MAGIC = bytes.fromhex("d9d505f920a163d7")


@pytest.fixture
def mailed(work):
    shutil.copyfile(ROOT / "tests/fixtures/format-1.ebb", work.recording)
    return work


def assert_refused(work, words):
    result = work.ebbline("report", work.recording)
    assert (result.returncode, result.stdout) == (2, "")
    assert words in result.stderr


def edit(work, script):
    with closing(sqlite3.connect(work.recording)) as database:
        database.executescript(script)


def test_a_journal_cannot_name_a_file_to_delete(mailed):
    precious = mailed.folder / "precious"
    precious.write_text("thesis")
    name, pages = bytes(precious), mailed.recording.stat().st_size // 4096
    header = (JOURNAL_MAGIC + struct.pack(">5I", 0, 0, pages, 512, 4096)).ljust(512, b"\0")
    trailer = struct.pack(">I", 2**30 // 4096 + 1) + name + struct.pack(">2I", len(name), sum(name))
    (mailed.folder / "run.ebb-journal").write_bytes(header + trailer + JOURNAL_MAGIC)
    assert_refused(mailed, "is not the journal of a recording")
    assert precious.exists()


@pytest.mark.parametrize("ending", ["journal", "wal"])
def test_a_pipe_beside_it_is_not_opened(mailed, ending):
    os.mkfifo(f"{mailed.recording}-{ending}")
    assert_refused(mailed, "move it away")


@pytest.mark.parametrize(
    "table",
    [
        "VIEW regions AS WITH r(a) AS (SELECT 0 UNION ALL SELECT a FROM r) SELECT * FROM r",
        "VIRTUAL TABLE regions USING dbstat",
        "TABLE regions (process, name/**/AS(printf('%.*c', 900000000, 'x')), rise)",
        "TABLE regions (process, name DEFAULT 'repeated in every row', rise)",
    ],
)
def test_a_table_computes_nothing(mailed, table):
    edit(mailed, f"DROP TABLE regions; CREATE {table}")
    assert_refused(mailed, "damaged")


def test_paths_in_it_are_not_read(mailed):
    os.mkfifo(mailed.folder / "pipe")
    edit(mailed, f"UPDATE frames SET source = '', file = '{mailed.folder}/pipe', library = file")
    assert mailed.ebbline("report", "--html", "page.html", mailed.recording).returncode == 0


def test_one_that_would_take_all_memory_is_refused(mailed):
    frame = "(SELECT min(id) FROM frames)"
    edit(
        mailed,
        f"""UPDATE frames SET function = printf('%.*c', 1000000, 'x') WHERE id = {frame};
        UPDATE stacks SET frames = zeroblob(8000)""",
    )
    assert_refused(mailed, "more memory to diagnose than is allowed")


@pytest.mark.parametrize(
    ("target", "runs"), [("recording", 600), ("segment", 600), ("lines", 20_000), ("sizes", 20_000)]
)
def test_fuzz_targets_on_seeded_random_input(work, target, runs):
    program = ROOT / "build" / "tests" / "unit" / "fuzz" / f"fuzz_{target}"
    result = work.execute([program, str(runs)], {"TMPDIR": str(work.folder)}, errors="replace")
    assert result.returncode == 0, result.stderr[-2000:]
