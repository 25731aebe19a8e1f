"""On a made-up tree, with stand-ins for the boot tools. tests/lab has GRUB, systemd and modules on a real kernel."""

import pytest
from pydantic import ValidationError

from bench.model.errors import BenchError
from bench.model.findings import Consent
from tests.support.boot_trees import check_a_failed_edit_is_seen_and_undone
from tests.support.knobs import applied, find, findings, reading, wanted

UPDATE_GRUB = """[ ! -e $ROOT/broken ] || exit 1
for file in $ROOT/etc/default/grub $ROOT/etc/default/grub.d/*.cfg; do [ ! -e $file ] || . $file; done
line="root=/dev/vda1 ro $GRUB_CMDLINE_LINUX $GRUB_CMDLINE_LINUX_DEFAULT"
echo linux /boot/$(cat $ROOT/kernel) $line > $ROOT/boot/grub/grub.cfg"""
ZFS_LINE = "root=ZFS=rpool/ROOT/pve-1 mitigations=auto  boot=zfs quiet"


@pytest.fixture
def grub(tree):
    line = "root=/dev/vda1 ro mitigations=auto quiet"
    tree.put({"/etc/default/grub": 'GRUB_CMDLINE_LINUX=mitigations=auto\nGRUB_CMDLINE_LINUX_DEFAULT="quiet"'})
    tree.put({"/boot/grub/grub.cfg": f"# edited by hand\n\tlinux\t/boot/vmlinuz-1 {line}", "kernel": "vmlinuz-1"})
    tree.put({"/proc/cmdline": f"BOOT_IMAGE=/boot/vmlinuz-1 {line}"})
    tree.program("update-grub", UPDATE_GRUB)
    tree.program("sync", ":")
    return tree


@pytest.fixture
def systemd_boot(grub):
    """Proxmox on ZFS, where GRUB's files exist too."""
    grub.put({"/etc/kernel/cmdline": ZFS_LINE, "/etc/kernel/proxmox-boot-uuids": "1234-ABCD", "esp": ZFS_LINE})
    grub.put({"/proc/cmdline": rf"initrd=\EFI\proxmox\6.8.12-4-pve\initrd.img-6.8.12-4-pve {ZFS_LINE}"})
    grub.program(
        "proxmox-boot-tool", '[ "$1" = refresh ] && [ ! -e $ROOT/broken ] && cp $ROOT/etc/kernel/cmdline $ROOT/esp'
    )
    return grub


def test_grub_gets_the_parameters_in_order_and_its_files_back(grub):
    before = grub.snapshot("/etc", "/boot")
    running = grub.text("/proc/cmdline")
    given = {"add": ["mitigations=off", "hugepagesz=1G hugepages=4"], "remove": "quiet"}
    assert findings(grub, "kernel_cmdline", given) == []
    with applied(grub, "kernel_cmdline", given):
        assert grub.text("/boot/grub/grub.cfg").endswith(" ro mitigations=off hugepagesz=1G hugepages=4")
        grub.put({"/proc/cmdline": running})  # as before the reboot
        found = reading(grub, find(grub, "kernel_cmdline", given)[0].setting)
        assert (found.configured, found.effective) == ("mitigations=off", "mitigations=auto")
    assert grub.snapshot("/etc", "/boot") == before


def test_a_kernel_installed_meanwhile_stays_in_the_menu(grub):
    with applied(grub, "kernel_cmdline", "mitigations=off nosmt"):
        grub.put({"kernel": "vmlinuz-2"})
        grub.run("update-grub")
    assert grub.text("/boot/grub/grub.cfg") == "linux /boot/vmlinuz-2 root=/dev/vda1 ro mitigations=auto quiet"


def test_systemd_boot_keeps_root_and_gets_its_line_back(systemd_boot):
    before = systemd_boot.snapshot("/etc", "/boot")
    assert findings(systemd_boot, "kernel_cmdline", {"mitigations": "off"}) == []
    with applied(systemd_boot, "kernel_cmdline", {"mitigations": "off", "nosmt": ""}):
        assert systemd_boot.text("esp").split() == [
            "root=ZFS=rpool/ROOT/pve-1",
            "boot=zfs",
            "quiet",
            "mitigations=off",
            "nosmt",
        ]
    assert systemd_boot.snapshot("/etc", "/boot") == before
    assert systemd_boot.text("esp") == ZFS_LINE


@pytest.mark.parametrize("loader", ["grub", "systemd_boot"])
def test_an_edit_that_the_boot_tool_failed_on_is_seen_and_undone(request, loader):
    check_a_failed_edit_is_seen_and_undone(request.getfixturevalue(loader), "mitigations=off", "mitigations=auto")


def test_boot_files_that_do_not_match_the_running_kernel(grub):
    grub.put({"/proc/cmdline": "BOOT_IMAGE=/boot/vmlinuz-1 ro mitigations=auto"})
    assert [finding.blocks for finding in findings(grub, "kernel_cmdline", "nosmt")] == [False]
    assert [finding.blocks for finding in findings(grub, "kernel_cmdline", {"remove": "quiet"})] == [True]
    grub.put({"/proc/cmdline": "console=ttyS0"})
    assert "did not boot by GRUB" in findings(grub, "kernel_cmdline", "nosmt")[0].text


def test_only_parameters_that_weaken_security_need_that_consent(grub):
    weak = "mitigations=off nopti spectre-v2=off nospectre_v1 tsx=on retbleed=off nokaslr kvm.nx_huge_pages=off"
    assert {change.consents for change in find(grub, "kernel_cmdline", weak)} == {frozenset([Consent.INSECURE])}
    harmless = "mitigations=auto,nosmt nosmt pti=on isolcpus=0 idle=poll"
    assert {change.consents for change in find(grub, "kernel_cmdline", harmless)} == {frozenset()}


@pytest.mark.parametrize(
    "given", ["a=$(reboot)", 'a="b c"', "a;b", "root=/dev/sdb", {"remove": "root"}, "a=1 b a=2", ""]
)
def test_what_could_stop_a_boot_is_refused(grub, given):
    with pytest.raises(ValidationError):
        find(grub, "kernel_cmdline", given)


def test_a_service_without_systemd(tree):
    tree.put(
        {
            "/etc/init.d/tuned": "case $1 in start) : > $ROOT/up;; stop) rm $ROOT/up;; *) [ -e $ROOT/up ];; esac",
            "up": "",
        }
    )
    (tree.root / "etc/init.d/tuned").chmod(0o755)
    with applied(tree, "service", {"name": "tuned.service", "state": "off"}):
        assert not (tree.root / "up").exists()
    assert (tree.root / "up").exists()


def test_a_service_that_is_not_installed_is_stopped(tree):
    with applied(tree, "service", {"irqbalance": "stopped"}) as old:
        assert old == wanted(tree, "service", {"irqbalance": "stopped"}) == {"service irqbalance": "stopped"}
    assert "Did you mean 'irqbalance'" in findings(tree, "service", {"irqbalence": "stopped"})[0].text
    with pytest.raises(BenchError, match="no service irqbalance"):
        find(tree, "service", {"irqbalance": "running"})


def test_a_module_that_was_there_is_not_reloaded(tree):
    tree.program(
        "modprobe", 'case $2 in cpuidle*) echo "builtin $2";; igb) echo insmod /lib/igb.ko.xz;; *) exit 1;; esac'
    )
    tree.put({"/sys/module/cpuidle_haltpoll/parameters/force": "N", "/sys/module/igb/initstate": "live"})
    tree.link("/sys/module/igb/drivers/pci:igb/0000:01:00.0/driver", "/sys/bus/pci/drivers/igb")
    assert "kernel_cmdline" in findings(tree, "module", "cpuidle-haltpoll force=1")[0].text
    assert findings(tree, "module", {"cpuidle-haltpoll": {"force": "0"}}) == findings(tree, "module", "igb") == []
    assert findings(tree, "module", "igb debug=1")[0].blocks
    assert findings(tree, "module", {"igb": "unloaded"})[0].blocks
    with pytest.raises(BenchError, match="no module nosuch"):
        find(tree, "module", "nosuch")
