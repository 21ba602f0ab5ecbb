"""Confines a process on `linux` or `macos`. `backends.system_backend` chooses between them."""
