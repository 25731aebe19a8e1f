import random

from bench.platforms.proxmox.parsing import Votes, parse_drive, parse_pending, parse_votes


def test_pending_lines():
    config = parse_pending(
        "new bios: ovmf\ncur cores: 2\nnew cores: 4\ndel net0: e1000\ncur ide2: none,media=cdrom\r\n"
    )
    assert config.current == {"cores": "2", "net0": "e1000", "ide2": "none,media=cdrom"}
    assert config.next == {"bios": "ovmf", "cores": "4", "ide2": "none,media=cdrom"}
    assert (config.pending, config.vcpus, config.disks) == (["bios", "cores", "net0"], 2, {})


def test_a_drive_is_the_same_in_any_order():
    parts, chance = ["file=nfs-1:120/a.qcow2", "size=1.5G", "iothread=1", "serial=a=b"], random.Random(1)
    for _ in range(20):
        chance.shuffle(parts)
        drive = parse_drive(",".join(parts).replace("file=", chance.choice(["", "file=", "volume="])))
        assert (drive.storage, drive.image_format, drive.size) == ("nfs-1", "qcow2", 3 << 29)
        assert drive.options == {"size": "1.5G", "iothread": "1", "serial": "a=b"}


def test_a_device_with_colons_is_on_no_storage():
    assert parse_drive("/dev/disk/by-path/pci-0000:01:00.0-nvme-1,size=1T").storage is None


def test_a_node_may_have_several_votes():
    text = (
        "Quorum provider:  x\nTotal votes:      5\nQuorum:           3\n0x00000001    1 a\n0x00000002    4 b (local)\n"
    )
    assert parse_votes(text) == Votes(total=5, needed=3, own=4)
    assert parse_votes(text.replace("(local)", "")) is None
