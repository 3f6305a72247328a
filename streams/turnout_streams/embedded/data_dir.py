"""The folder in which embedded mode keeps its secret and its database."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from boltons.fileutils import atomic_save
from filelock import FileLock, Timeout

from turnout.config.settings import Settings
from turnout.domain.errors import TurnoutError

SECRET_FILE = "secret"


@contextmanager
def _writing(data_dir: Path) -> Iterator[None]:
    try:
        data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        yield
    except Timeout:
        message = f"another Turnout is using {data_dir}: stop it, or use Kafka to run several gateways"
        raise TurnoutError(message) from None
    except OSError as error:
        raise TurnoutError(f"data_dir {data_dir} cannot be written: {error.strerror}") from error


def claim(data_dir: Path) -> FileLock:
    """Takes the folder for this process until the lock is released, or the process ends in any way."""
    lock = FileLock(data_dir / "lock", thread_local=False)
    with _writing(data_dir):
        lock.acquire(timeout=1)
    return lock


def deployment_secret(settings: Settings) -> str:
    """The configured secret, else the one in `data_dir`, which is made on first use."""
    if settings.secret is not None:
        return settings.secret.get_secret_value()
    path = settings.data_dir / SECRET_FILE
    with _writing(settings.data_dir), FileLock(settings.data_dir / "secret.lock", timeout=10):
        if not path.exists():
            with atomic_save(str(path), file_perms=0o600, overwrite_part=True) as file:
                assert file is not None
                file.write(f"{secrets.token_hex(32)}\n".encode())
        secret = path.read_text().strip()
    if not secret:
        raise TurnoutError(f"{path} is empty: restore it, or delete it to start with a new secret")
    return secret
