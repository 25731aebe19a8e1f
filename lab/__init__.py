"""A Debian guest under QEMU, for tests and rehearsals. Standard library only; see docs/contributing/lab.md."""


class LabError(Exception):
    """The lab could not do what was asked. The message says why."""
