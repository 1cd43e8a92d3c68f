"""Which growth is a leak, on real processes."""

import pytest
from harness import assert_healthy, assert_leak, problems, source_of

LOOP = """
    import collections, ebbline, functools, random, time
    random.seed(1)
    kept, other, window, buffer = [], [], collections.deque(maxlen=30), bytearray()
    lookup = functools.lru_cache(None)(lambda key: bytes(50_000))
    for step in range(1, 301):
        churn = [bytes(random.randrange(100_000)) for _ in range(10)]
        {body}
        del churn
        time.sleep(0.001)
        ebbline.step()
"""


def diagnose(work, *lines):
    return work.diagnose_python(LOOP.format(body="\n        ".join(lines)))


@pytest.mark.parametrize(
    "lines",
    [
        ["if step < 6: kept.append(bytes(10**7))"],
        ["if step in (40, 170, 285): kept.append(bytes(step * 10**4))"],
        ["if step == 200: import asyncio, decimal, unittest"],
        ["kept.append(bytes(10**5))", "if step % 70 == 0: kept.clear()"],
        ["kept.append(bytes(10**5))", "if step == 160: kept.clear()"],
        ["buffer += bytes(10**5)", "if step % 80 == 0: buffer = bytearray()"],
        ["window.append(bytes(random.randrange(10**6)))"],
        ["lookup(random.randrange(90))"],
        [
            "if step == 1: other = [bytes(9000) for _ in range(300)]",
            "kept.append(other.pop()[:5000])",
        ],
    ],
    ids=[
        "warm-up",
        "one-offs",
        "late-import",
        "saw",
        "two-epochs",
        "saw-buffer",
        "window",
        "random-cache",
        "moves",
    ],
)
def test_not_a_leak(work, lines):
    assert_healthy(diagnose(work, *lines))


@pytest.mark.parametrize(
    ("lines", "rate", "since"),
    [
        (["if step > 200: kept.append(bytes(10**5))  # LEAK"], 10**5, 200),
        (["if step % 60 == 0: kept.append(bytes(6 * 10**6))  # LEAK"], 10**5, 59),
        (["kept.append(bytes(1000 * step))  # LEAK"], 150_000, 1),
        (["buffer += b'x' * 10**5  # LEAK"], 10**5, 1),
        (["kept.append(bytes(2000))  # LEAK", "window.append(bytes(10**6))"], 2040, 1),
        (
            ["kept.append(bytes(2000))  # LEAK", "if step == 170: other.append(bytes(10**7))"],
            2040,
            1,
        ),
        (
            [
                "kept.append(bytes(2000))  # LEAK",
                "other.append(bytes(10**5))",
                "if step % 70 == 0: other.clear()",
            ],
            2040,
            1,
        ),
    ],
    ids=[
        "late",
        "between-epochs",
        "speeding-up",
        "one-buffer",
        "behind-cache",
        "behind-jump",
        "behind-saw",
    ],
)
def test_a_leak(work, lines, rate, since):
    leak = assert_leak(diagnose(work, *lines), rate, 0.08)
    assert leak["since_step"] == pytest.approx(since, abs=12)
    low, high = leak["bytes_per_step_range"]
    assert low <= leak["bytes_per_step"] <= high
    assert any("garbage collection" in line for line in leak["evidence"])


def test_a_cache_is_a_note_with_its_line_and_size(work):
    report = diagnose(work, "window.append(bytes(10**6))  # CACHE")
    assert_healthy(report)
    [cache] = report["findings"]
    assert (cache["cause"], cache["until_step"]) == ("cache", 30)
    assert cache["bytes"] == pytest.approx(29 * 10**6, rel=0.05)
    assert source_of(cache["site"]).endswith("CACHE")


def test_two_mistakes_are_two_findings_worst_first(work):
    report = diagnose(
        work, "other.append(bytes(3000))  # SMALL", "kept.append(bytes(10**6))  # BIG"
    )
    found = [
        (source_of(leak["site"]).split()[-1], leak["bytes_per_step"]) for leak in problems(report)
    ]
    assert found == [
        ("BIG", pytest.approx(10**6, rel=0.02)),
        ("SMALL", pytest.approx(3040, rel=0.02)),
    ]


def test_logged_floats_are_only_a_note(work):
    report = diagnose(work, "kept.append(step / 7)")
    assert_healthy(report)
    assert [(note["cause"], note["severity"]) for note in report["findings"]] == [("leak", "note")]


def test_the_forecast_follows_from_the_rate_and_the_free_memory(work):
    leak = assert_leak(diagnose(work, "kept.append(bytes(10**6))  # LEAK"), 10**6)
    forecast = leak["forecast"]
    room = (forecast["step"] - 300) * leak["bytes_per_step"]
    assert 0 < room < forecast["limit_bytes"]
    assert forecast["seconds"] == pytest.approx(room / leak["bytes_per_second"], rel=0.02)


def test_too_few_steps_are_inconclusive(work):
    report = work.diagnose_python("import ebbline\nfor _ in range(4): ebbline.step()")
    assert report["verdict"] == "inconclusive"
    assert "at least 10" in report["doubts"][0]


def test_growth_that_no_hook_sees_is_not_healthy(work):
    report = work.diagnose_python("""
        import ctypes, ebbline, time
        libc = ctypes.CDLL(None)
        libc.__libc_malloc.restype = ctypes.c_void_p
        for _ in range(100):
            ctypes.memset(libc.__libc_malloc(2**21), 1, 2**21)
            time.sleep(0.01)
            ebbline.step()
    """)
    [finding] = problems(report)
    assert finding["cause"] == "unattributed"
    assert finding["bytes_per_step"] == pytest.approx(2**21, rel=0.05)
