import shutil
import subprocess
from pathlib import Path

import pytest
from harness import PROGRAMS, ROOT, Workspace
from nvidia import build_stand_ins
from runtimes import CACHE, find_jdk

PYTHON_VERSIONS = ["3.10", "3.11", "3.12", "3.13", "3.14"]


@pytest.fixture
def work(tmp_path):
    return Workspace(tmp_path)


@pytest.fixture(scope="session")
def program(tmp_path_factory):
    """Builds a file of tests/programs, optimised and without frame pointers."""
    built = {}

    def build(name, *flags, compiler="g++"):
        if (name, flags, compiler) not in built:
            suffix = ".so" if "-shared" in flags else ""
            output = tmp_path_factory.mktemp("bin") / (Path(name).stem + suffix)
            options = ["-std=c++20", "-O2", "-g", "-fomit-frame-pointer", f"-I{ROOT}/include"]
            subprocess.run([compiler, *options, PROGRAMS / name, "-o", output, *flags], check=True)
            built[name, flags, compiler] = str(output)
        return built[name, flags, compiler]

    return build


@pytest.fixture(scope="session")
def java_classes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("classes")
    compiler = find_jdk("17") / "bin" / "javac"
    subprocess.run([compiler, "-d", folder, PROGRAMS / "Jobs.java"], check=True)
    return str(folder)


@pytest.fixture(scope="session")
def driver(tmp_path_factory):
    return build_stand_ins(tmp_path_factory.mktemp("driver"))


@pytest.fixture
def torch_driver(driver):
    return driver | {"LD_PRELOAD": "libcudart-stand-in.so"}


@pytest.fixture(params=PYTHON_VERSIONS)
def any_python(request):
    name = f"python{request.param}"
    cached = CACHE / name / "bin" / name
    path = str(cached) if cached.exists() else shutil.which(name)
    if not path or subprocess.run([path, "-c", ""], capture_output=True).returncode != 0:
        pytest.skip(f"NOT TESTED: {name} is missing; install micromamba, or put it on PATH")
    return path
