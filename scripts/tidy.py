"""Usage: tidy.py CACHE FILE... Runs clang-tidy, but not on a file that has passed unchanged.

A file is unchanged if its flags, the checks, clang-tidy and every project header that it includes
are. A full run takes several minutes for each core.
"""

import hashlib
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TIDY = str(Path(sys.executable).with_name("clang-tidy"))


def closure(file: Path, found: set[Path]) -> set[Path]:
    found.add(file)
    for name in re.findall(r'#include ["<](.+)[">]', file.read_text()):
        for folder in (file.parent, ROOT / "src", ROOT / "include"):
            if (header := folder / name).is_file() and header not in found:
                closure(header, found)
    return found


def main() -> int:
    cache = Path(sys.argv[1])
    cache.mkdir(parents=True, exist_ok=True)
    database = json.loads((ROOT / "build" / "compile_commands.json").read_text())
    commands = {Path(entry["file"]): entry["command"] for entry in database}
    setting = subprocess.check_output([TIDY, "--version"]).splitlines()[:2]
    setting.append((ROOT / ".clang-tidy").read_bytes())

    def passes(name: str) -> bool:
        file = ROOT / name
        flags = commands[file].replace(str(ROOT), "").replace(" -Werror", "")
        sources = [source.read_bytes() for source in sorted(closure(file, set()))]
        stamp = cache / hashlib.sha256(b"\0".join([*setting, flags.encode(), *sources])).hexdigest()
        if stamp.exists():
            return True
        command = [TIDY, "-p", "build", "--quiet", name]
        result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
        if result.returncode == 0:
            stamp.touch()
        else:
            print(result.stdout or result.stderr, flush=True)
        return result.returncode == 0

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return 0 if all(list(pool.map(passes, sys.argv[2:]))) else 1


if __name__ == "__main__":
    sys.exit(main())
