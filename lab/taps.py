"""The backend of the multi-queue NIC: a tap device in a network namespace of its own.

QEMU gives virtio-net several queues only on a tap or vhost backend. A helper process makes the tap in a new namespace
and hands back its open queues, so this machine's own network never sees it, and it goes when QEMU does.
"""

import fcntl
import os
import socket
import struct
import subprocess
import sys

TUNSETIFF = 0x400454CA
IFF_TAP, IFF_MULTI_QUEUE, IFF_NO_PI, IFF_VNET_HDR = 0x2, 0x100, 0x1000, 0x4000


def open_queues(count: int) -> list[int]:
    """A file descriptor per queue. Raises OSError where this user may not have a namespace or a tap."""
    unshare = ["unshare", "--net"] if os.geteuid() == 0 else ["unshare", "--net", "--map-root-user"]
    ours, theirs = socket.socketpair()
    with ours, theirs:
        helper = subprocess.run(
            [*unshare, sys.executable, "-I", __file__, str(count)],
            stdin=theirs.fileno(),
            capture_output=True,
            text=True,
        )
        if helper.returncode:
            raise OSError(helper.stderr.strip().rpartition("\n")[2])
        return socket.recv_fds(ours, 1, count)[1]


def _make_tap(count: int) -> None:
    queues = [os.open("/dev/net/tun", os.O_RDWR) for _ in range(count)]
    request = struct.pack("16sH22x", b"tap0", IFF_TAP | IFF_MULTI_QUEUE | IFF_NO_PI | IFF_VNET_HDR)
    for queue in queues:
        fcntl.ioctl(queue, TUNSETIFF, request)
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    subprocess.run(["ip", "address", "add", "10.0.4.2/24", "dev", "tap0"], check=True)
    subprocess.run(["ip", "link", "set", "tap0", "up", "mtu", "9000"], check=True)
    socket.send_fds(socket.socket(fileno=0), [b"."], queues)


if __name__ == "__main__":
    _make_tap(int(sys.argv[1]))
