"""Makes and removes scratch folders. Each warm parent has one, with one inside for each job."""

import fcntl
import os
import secrets
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

_PREFIX = "evogrove-scratch-"
_MAX_ENTRIES = 10_000


def new_name() -> Path:
    return Path(tempfile.gettempdir(), _PREFIX + secrets.token_hex(8)).resolve()


def claim(root: Path) -> None:
    """Make `root` and lock it for the life of this process, so that no sweep takes it."""
    while True:
        root.mkdir(mode=0o700)
        with suppress(FileNotFoundError):
            fcntl.flock(os.open(root, os.O_RDONLY), fcntl.LOCK_EX)
        if root.exists():  # or else a sweep took it before it was locked
            return


def sweep(temporary: Path) -> None:
    """Remove the roots left by a power cut, or by killing a server and its parents at once."""
    for root in temporary.glob(_PREFIX + "*"):
        with suppress(OSError):  # in use, just removed, or somebody else's
            handle = os.open(root, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            try:
                fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
                status = os.fstat(handle)
                if status.st_uid == os.getuid() and os.path.samestat(status, root.lstat()):
                    remove(root)
            finally:
                os.close(handle)


def remove(folder: Path | str) -> None:
    try:
        os.rmdir(folder)  # noqa: PTH106
    except FileNotFoundError:
        pass
    except OSError:
        # shutil.rmtree gives up on a tree that is very deep or has unreadable folders.
        script = 'chmod -R u+rwx "$0"; rm -rf "$0"'
        subprocess.run(["/bin/sh", "-c", script, folder], env={"PATH": os.defpath}, check=False)


def size(folder: str) -> float:
    """Return the bytes stored beneath `folder`, or infinity if they cannot be counted quickly."""
    total = entries = 0
    pending = [folder]
    while pending:
        try:
            with os.scandir(pending.pop()) as listing:
                for entry in listing:
                    entries += 1
                    if entries > _MAX_ENTRIES:
                        return float("inf")
                    with suppress(FileNotFoundError):
                        total += entry.stat(follow_symlinks=False).st_blocks * 512
                    if entry.is_dir(follow_symlinks=False):
                        pending.append(entry.path)
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError:
            return float("inf")
    return total
