"""Each way to install gives a working `ebbline` outside the checkout."""

import json
import subprocess
import zipfile

from harness import PYTHON, ROOT, assert_healthy, assert_leak

EXAMPLE = ROOT / "examples" / "leaky_training.py"


def diagnose_with(work, ebbline, *job):
    result = work.execute(
        [ebbline, "run", "--force", "-o", "run.ebb", "--", *job], {"PYTHONPATH": ""}
    )
    assert result.returncode == 0, result.stderr
    return json.loads(work.execute([ebbline, "report", "--json", "run.ebb"]).stdout)


def test_cmake_install_diagnoses_the_example(work):
    prefix = work.folder / "a prefix: awkward"
    subprocess.run(["cmake", "--install", ROOT / "build", "--prefix", prefix], check=True)
    assert (prefix / "include/ebbline/step.h").exists()
    report = diagnose_with(work, prefix / "bin/ebbline", PYTHON, EXAMPLE)
    assert assert_leak(report, 2048 * 10 * 8, marker=None)["site"]["function"] == "predict"
    assert_healthy(diagnose_with(work, prefix / "bin/ebbline", PYTHON, EXAMPLE, "--fixed"))


def test_the_wheel_is_self_contained(work):
    """`pip install .` and pip from git build this same wheel."""
    cache = [f"-Cbuild-dir={ROOT}/build/wheel", "-Ccmake.define.CMAKE_CXX_COMPILER_LAUNCHER=ccache"]
    cache = [option.replace("-C", "--config-settings=", 1) for option in cache]
    subprocess.run(
        [PYTHON, "-m", "pip", "wheel", "-q", "-w", work.folder, *cache, ROOT], check=True
    )
    [wheel] = work.folder.glob("*.whl")
    assert "ebbline/py.typed" in zipfile.ZipFile(wheel).namelist()
    scripts = work.folder / "venv" / "bin"
    subprocess.run([PYTHON, "-m", "venv", scripts.parent], check=True)
    subprocess.run([scripts / "pip", "install", "-q", "--no-index", wheel], check=True)

    links = subprocess.check_output(["ldd", scripts / "ebbline"], text=True).splitlines()
    outside = {
        line.split(".so")[0].strip() for line in links if "=>" in line and "venv" not in line
    }
    assert outside <= {"libc", "libm", "libstdc++", "libgcc_s"}
    job = work.script("""
        import ebbline
        kept = []
        for _ in range(30):
            kept.append(bytes(2**20))  # LEAK
            ebbline.step()
    """)
    assert_leak(diagnose_with(work, scripts / "ebbline", scripts / "python", job), 2**20)
