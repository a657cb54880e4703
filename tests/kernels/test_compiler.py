import os
import shutil
import subprocess
import sys
from pathlib import Path

import uelm

CALLER = """
from uelm.callee import answer
from uelm.kernels.compiler import kernel

@kernel
def ask():
    return answer()
"""
CALLEE = """
from uelm.kernels.compiler import inlined

@inlined
def answer():
    return {}
"""
ASK = "from uelm.caller import ask; print(ask(), len(ask.stats.cache_hits))"


def test_a_kernel_is_kept_until_a_function_that_it_calls_changes(tmp_path):
    package, source = tmp_path / "uelm", Path(uelm.__file__).parent
    shutil.copytree(source, package, ignore=shutil.ignore_patterns("__pycache__"))
    (package / "caller.py").write_text(CALLER)

    def ask(answer):
        (package / "callee.py").write_text(CALLEE.format(answer))
        return subprocess.check_output(
            [sys.executable, "-Bc", ASK], cwd=tmp_path, text=True
        ).split()

    assert [ask(1), ask(1), ask(2)] == [["1", "0"], ["1", "1"], ["2", "0"]]


def test_a_named_folder_is_read_although_nothing_can_be_written(tmp_path):
    use = (
        "import numpy; from uelm import cells; from uelm.density import belief\n"
        "belief.find_holes(cells.Cells(numpy.eye(2)))\n"
        "print(len(belief._take_out_holes.stats.cache_hits))"
    )
    read_only = "import os, tempfile; tempfile.TemporaryFile = lambda dir: os.rmdir(os.devnull)\n"
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    hits = [
        subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
        for script in (use, read_only + use)
    ]
    assert hits == ["0\n", "1\n"]
