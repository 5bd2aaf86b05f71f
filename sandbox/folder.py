"""The sandbox's folder, which may also hold files of the user's.

env                     how to reach the sandbox; there only while it is ready
headrace-sandbox/logs   a log for each service; kept until the next start
headrace-sandbox/run    keys, data and configuration; removed on exit
"""

import fcntl
import shlex
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from ..schemas.base import InputError, OperationError

FOLDER_VARIABLE = "HEADRACE_SANDBOX_DIR"


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path.expanduser().resolve()
        self.env = self.path / "env"
        self._own = self.path / "headrace-sandbox"
        self.logs, self.run = self._own / "logs", self._own / "run"

    @contextmanager
    def claimed(self) -> Iterator[int]:
        """Clear away an earlier run, and keep other sandboxes out. Yields the lock's descriptor."""
        lock_path = self._own / "lock"
        try:
            if (self.env.exists() or self.env.is_symlink()) and FOLDER_VARIABLE not in self._read_env():
                raise InputError(f"{self.env} exists and is not a sandbox's; choose another --dir")
            if self._own.exists() and not lock_path.exists() and any(self._own.iterdir()):
                raise InputError(f"{self._own} exists and is not a sandbox's; choose another --dir")
            self._own.mkdir(mode=0o700, parents=True, exist_ok=True)
            lock = lock_path.open("w")
        except OSError as error:
            raise InputError(f"cannot use {self.path} for a sandbox: {error.strerror}") from error
        with lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InputError(f"a sandbox is already running in {self.path}") from None
            self.env.unlink(missing_ok=True)
            for folder in (self.logs, self.run):
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir(mode=0o700, exist_ok=True)
            try:
                yield lock.fileno()
            finally:
                self.env.unlink(missing_ok=True)
                shutil.rmtree(self.run, ignore_errors=True)

    def publish(self, variables: Mapping[str, str]) -> None:
        draft = self.run / "env"
        draft.touch(mode=0o600)
        draft.write_text("".join(f"export {name}={shlex.quote(value)}\n" for name, value in variables.items()))
        draft.replace(self.env)

    def variables(self) -> dict[str, str]:
        """Those of the sandbox that runs here."""
        if FOLDER_VARIABLE not in (variables := self._read_env()):
            raise OperationError(f"no sandbox is running in {self.path}")
        return variables

    def _read_env(self) -> dict[str, str]:
        try:
            return dict(word.split("=", 1) for word in shlex.split(self.env.read_text()) if "=" in word)
        except OSError, ValueError:
            return {}
