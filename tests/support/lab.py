"""The QEMU lab, for tests. The fixtures are in tests/lab/conftest.py; docs/lab.md describes the guest."""

import contextlib
import tempfile

from lab.guest import Guest, write_random_disk

__all__ = ["Guest", "temporary_guest", "write_random_disk"]


@contextlib.contextmanager
def temporary_guest(**options):
    """A guest, not yet started, that is stopped and deleted at the end. pytest's folders are too long for a socket."""
    with tempfile.TemporaryDirectory(prefix="bench-lab-") as folder:
        guest = Guest(folder, **options)
        try:
            yield guest
        finally:
            guest.stop()
