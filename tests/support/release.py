"""The first release and the working tree, each as a `turnout` command that runs in processes of its own.

    with first_release().gateway(config_path) as old:
        old.chat()
        assert old.terminate() == 0
    with working_tree().gateway(config_path) as new: ...

The first release is unpacked from the clone's history. Without that commit its tests are skipped, unless CI
is set.
"""

import atexit
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path

from tests.support.gateway import AsProcess, eventually
from tests.support.kafka import DEADLINE_SEC, ROOT, WorkerProcess, missing

FIRST_RELEASE = "831e957"
_PACKAGES = ("turnout", "turnout_cli", "turnout_critic", "turnout_gateway", "turnout_streams")
_PRINT_ORIGINS = (
    f"from importlib.util import find_spec\nfor name in {_PACKAGES}: print(find_spec(name).origin)"
)


class _StartedWorker(WorkerProcess):
    def __init__(self, process, log_path):
        self.process, self._log_path = process, log_path


class Release:
    def __init__(self, root):
        # An installed Turnout comes later on the path than the working folder and PYTHONPATH.
        path = os.pathsep.join(str(root / folder) for folder in (".", "services", "streams"))
        self._options = {"cwd": root, "env": {**os.environ, "PYTHONPATH": path}, "stdin": subprocess.DEVNULL}
        origins = subprocess.check_output([sys.executable, "-c", _PRINT_ORIGINS], text=True, **self._options)
        assert all(Path(origin).is_relative_to(root) for origin in origins.splitlines()), origins

    def run(self, config_path, *arguments):
        command = _command(config_path, arguments)
        return subprocess.run(
            command, capture_output=True, text=True, timeout=DEADLINE_SEC, check=False, **self._options
        )

    def output(self, config_path, *arguments):
        """What a command that must succeed has printed."""
        done = self.run(config_path, *arguments)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def python(self, source, *arguments):
        """What a program prints that imports this release."""
        command = [sys.executable, "-c", source, *map(str, arguments)]
        return subprocess.check_output(command, timeout=DEADLINE_SEC, **self._options)

    @contextmanager
    def started(self, config_path, *arguments):
        """A process and the path of its log, with no wait. The process is killed when the block ends."""
        log_path = config_path.parent / f"{arguments[0]}.log"
        with log_path.open("wb") as log:
            process = subprocess.Popen(
                _command(config_path, arguments), stdout=log, stderr=log, **self._options
            )
        try:
            yield process, log_path
        finally:
            process.kill()
            process.wait()
            print(log_path.read_text()[-4000:])  # pytest shows it when the test has failed

    @contextmanager
    def gateway(self, config_path):
        """`turnout serve`, once it is ready, on a config that `write_config` wrote."""
        with self.started(config_path, "serve", "--port", "0") as (process, log_path):

            def announced():
                assert process.poll() is None, f"turnout serve ended:\n{log_path.read_text()}"
                return re.search(r"ready on (\S+)/v1, with metrics on (\S+/metrics)", log_path.read_text())

            settings = json.loads(config_path.read_text())
            with closing(AsProcess(*eventually(announced).groups(), config_path, settings)) as running:
                running.process = process
                yield running

    @contextmanager
    def worker(self, config_path):
        """`turnout worker`, which may not be ready yet."""
        with self.started(config_path, "worker") as (process, log_path):
            yield _StartedWorker(process, log_path)


def _command(config_path, arguments):
    return [sys.executable, "-m", "turnout_cli", *map(str, arguments), "--config", str(config_path)]


@cache
def working_tree():
    return Release(ROOT.resolve())


@cache
def first_release():
    if not shutil.which("git"):
        missing("git is not on PATH")
    archive = subprocess.run(
        ["git", "archive", FIRST_RELEASE, "turnout", "services", "streams"],
        cwd=ROOT,
        capture_output=True,
        check=False,
    )
    if archive.returncode:
        missing(f"this clone lacks the first release, commit {FIRST_RELEASE}: {archive.stderr.decode()}")
    root = Path(tempfile.mkdtemp(prefix="turnout-first-release-")).resolve()
    atexit.register(shutil.rmtree, root, ignore_errors=True)
    subprocess.run(["tar", "-x"], cwd=root, input=archive.stdout, check=True)
    return Release(root)
