"""Checks a Dask address. Whoever can reach Dask can run code, so remote addresses need TLS."""

import ipaddress
from urllib.parse import urlsplit

from evogrove.engine.errors import UserError


def checked_address(text: str) -> str:
    """Return the address as Dask takes it, with its scheme, or raise UserError."""
    address = text.strip().rstrip("/")
    try:
        parts = urlsplit(address if "://" in address else f"tcp://{address}")
        if not (parts.hostname and parts.port) or "@" in parts.netloc:
            raise ValueError
        if parts.scheme not in ("tcp", "tls") or parts.path or parts.query or parts.fragment:
            raise ValueError
    except ValueError:
        raise UserError(
            f"{text[:200]!r} is not the address of a Dask scheduler. Give one such as "
            "tcp://127.0.0.1:8786 or tls://HOST:8786."
        ) from None
    if parts.scheme == "tcp" and not is_loopback(parts.hostname):
        raise UserError(
            f"{address} is not on this machine's loopback, so it needs TLS. Start the cluster "
            f"with certificates, and use tls://{parts.netloc} (see docs/cluster.md)."
        )
    return f"{parts.scheme}://{parts.netloc}"


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
