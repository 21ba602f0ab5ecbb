"""Chooses the way of confining a process that suits this operating system."""

import sys
from typing import Protocol

from evogrove.engine.sandbox.access import Access


class Backend(Protocol):
    """A backend is built once in a warm parent, where it does all the work that forks can share."""

    def confine(self, access: Access) -> None:
        """Confine the calling process, which has one thread, and its descendants for good.

        Afterwards it has no network, no files but `access`, no hold on other processes, and no
        way out of its process group.
        """


class Unconfined:
    """This backend serves --unconfined. Limits on time and size still apply."""

    def confine(self, access: Access) -> None:
        """Leave the process as it is."""


def system_backend() -> Backend:
    if sys.platform == "linux":
        from evogrove.engine.sandbox.confinement.linux import Linux

        return Linux()
    if sys.platform == "darwin":
        from evogrove.engine.sandbox.confinement.macos import MacOS

        return MacOS()
    raise NotImplementedError(f"there is no confinement for {sys.platform}")
