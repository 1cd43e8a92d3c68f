"""Finds the JVMs, the Julias and the Rust compiler that tests run."""

import os
import shutil
from pathlib import Path

import pytest

CACHE = Path(os.environ.get("EBBLINE_TEST_RUNTIMES", "/nonexistent"))
JAVA_VERSIONS = ["17", "25"]
JULIA_VERSIONS = ["1.10", "1.12"]


def find_jdk(version):
    homes = [*Path("/usr/lib/jvm").glob("*"), CACHE / f"openjdk{version}" / "lib" / "jvm"]
    for home in homes:
        release = (home / "release").read_text() if (home / "bin" / "javac").exists() else ""
        if f'JAVA_VERSION="{version}' in release:
            return home
    return pytest.skip(f"NOT TESTED: there is no JDK {version}; install it, or micromamba")


def find_julia(version):
    path = CACHE / f"julia{version}" / "bin" / "julia"
    if not path.exists():
        pytest.skip(f"NOT TESTED: there is no Julia {version}; install micromamba")
    return str(path)


def find_program(name):
    return shutil.which(name) or pytest.skip(f"NOT TESTED: {name} is not on PATH")
