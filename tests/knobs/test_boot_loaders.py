"""Loaders with entry files, and the kernel that boots next. On made-up trees: tests/lab/test_boot.py has real ones."""

from functools import partial

import pytest

from bench.knobs import knob_named
from bench.system.booting import next_kernel_finding
from tests.support.boot_trees import (
    LINE,
    NEW,
    OLD,
    add_kernel,
    check_a_failed_edit_is_seen_and_undone,
    with_grubby,
    with_systemd_boot,
)
from tests.support.knobs import applied, find, findings, left_before_its_reboot

KNOB = knob_named("kernel_cmdline")
LOADERS = [with_systemd_boot, with_grubby]
GRUB_MENU = f"""if [ "${{next_entry}}" ] ; then
   set default="${{next_entry}}"
else
   set default="DEFAULT"
fi
function load_video {{
  insmod all_video
}}
menuentry 'Debian' --class os $menuentry_id_option 'gnulinux-simple-1a' {{
\tlinux\t/boot/vmlinuz-{NEW} {LINE}
}}
submenu 'Advanced options' $menuentry_id_option 'gnulinux-advanced-1a' {{
\tmenuentry 'Debian, with Linux {NEW}' $menuentry_id_option 'gnulinux-{NEW}-advanced-1a' {{
\t\tlinux\t/boot/vmlinuz-{NEW} {LINE}
\t}}
\tmenuentry 'Debian, with Linux {OLD}' $menuentry_id_option 'gnulinux-{OLD}-advanced-1a' {{
\t\tlinux\t/boot/vmlinuz-{OLD} {LINE}
\t}}
}}"""


@pytest.mark.parametrize("loader", [*LOADERS, partial(with_grubby, options="$kernelopts")])
def test_parameters_reach_the_kernel_and_every_file_gets_its_bytes_back(tree, loader):
    before = loader(tree).snapshot("/etc", "/boot")
    given = {"add": "mitigations=off kvm_intel.ple_gap=0", "remove": "quiet"}
    assert findings(tree, "kernel_cmdline", given) == []
    with applied(tree, "kernel_cmdline", given):
        assert tree.text("/proc/cmdline").split()[1:] == ["root=/dev/vda1", "ro", *given["add"].split()]
        changed = {path.name for path, now in tree.snapshot("/boot").items() if now != before[path]}
        assert "id-5.0-other.conf" not in changed
    assert tree.snapshot("/etc", "/boot") == before


@pytest.mark.parametrize(("loader", "folder"), [(with_systemd_boot, "/boot/efi"), (with_grubby, "/boot")])
def test_what_others_do_meanwhile_stays_but_a_new_kernel_loses_the_parameter(tree, loader, folder):
    with applied(loader(tree), "kernel_cmdline", "mitigations=off"):
        add_kernel(tree, folder, "6.9", f"{LINE} mitigations=off")
        add_kernel(tree, folder, OLD, f"{LINE} mitigations=off theirs")
    assert tree.text(f"{folder}/loader/entries/id-6.9.conf").endswith(" quiet")
    assert tree.text(f"{folder}/loader/entries/id-{OLD}.conf").endswith(" quiet theirs")


@pytest.mark.parametrize("loader", LOADERS)
def test_a_run_leaves_a_kept_parameter_alone(tree, loader):
    before = loader(tree).snapshot("/etc", "/boot")
    (change,) = find(tree, "kernel_cmdline", "nosmt")
    tree.run(KNOB.permanent_command(change.setting, "nosmt"))
    tree.reboot()
    kept = tree.snapshot("/etc", "/boot")
    with applied(tree, "kernel_cmdline", {"remove": "nosmt"}):
        assert "nosmt" not in tree.text("/proc/cmdline")
    assert (tree.snapshot("/etc", "/boot"), "nosmt" in tree.text("/proc/cmdline")) == (kept, True)
    tree.run(KNOB.permanent_command(change.setting, "(absent)"))
    assert tree.snapshot("/etc", "/boot") == before


def test_the_undo_script_alone_takes_grubbys_edit_back(tree, tmp_path):
    before = with_grubby(tree).snapshot("/etc", "/boot")
    script = left_before_its_reboot(tree, "kernel_cmdline", "nosmt", str(tmp_path / "state"))
    assert "nosmt" in tree.text("/etc/default/grub")
    tree.run(f"sh {script}")
    assert tree.snapshot("/etc", "/boot") == before


def test_an_edit_that_grubby_failed_on_is_seen_and_undone(tree):
    check_a_failed_edit_is_seen_and_undone(with_grubby(tree), "nosmt", "(absent)")


def refusal(host):
    finding = next_kernel_finding(host)
    assert not finding or finding.blocks
    return finding.text if finding else ""


@pytest.mark.parametrize(
    ("default", "variables", "boots_the_old"),
    [
        ("0", "", False),
        ("1>1", "", True),
        ("1", "", False),
        (f"gnulinux-advanced-1a>gnulinux-{OLD}-advanced-1a", "", True),
        ("${saved_entry}", f"saved_entry=Advanced options>Debian, with Linux {OLD}", True),
        ("${saved_entry}", "saved_entry=a kernel that is gone", False),
        ("0", "saved_entry=1>1\nnext_entry=", False),
        ("0", "next_entry=1>1", True),
        ("1>1", "next_entry=0", True),
    ],
)
def test_grubs_next_kernel(tree, default, variables, boots_the_old):
    tree.put({"/boot/grub/grub.cfg": GRUB_MENU.replace("DEFAULT", default), "/boot/grub/grubenv": variables})
    tree.put({"/proc/cmdline": f"BOOT_IMAGE=/boot/vmlinuz-{NEW} {LINE}"})
    tree.program("update-grub", ":")
    tree.program("uname", f"echo {NEW}")
    assert (f"runs Linux {NEW} but would boot {OLD}" in refusal(tree)) == boots_the_old


def test_systemd_boots_next_kernel(tree):
    assert not refusal(with_systemd_boot(tree))
    add_kernel(tree, "/boot/efi", "6.17.1")
    assert "would boot 6.17.1" in refusal(tree)
    tree.put({"/boot/efi/loader/loader.conf": f"default id-{NEW}.conf"})
    assert not refusal(tree)


@pytest.mark.parametrize("version", [f"12@{NEW}", "1"])
def test_an_entrys_version_may_be_more_or_less_than_its_kernels(tree, version):
    entry = f"version {version}\nlinux /vmlinuz-{NEW}\noptions {LINE}"
    with_systemd_boot(tree).put({f"/boot/efi/loader/entries/id-{NEW}.conf": entry})
    assert not refusal(tree)


def test_grubbys_next_kernel(tree):
    assert not refusal(with_grubby(tree))
    for variables in (f"saved_entry=id-{OLD}", f"saved_entry=id-{NEW}\nnext_entry=1"):
        tree.put({"/boot/grub2/grubenv": variables})
        assert f"would boot {OLD}" in refusal(tree)
        assert f"grubby --set-default /boot/vmlinuz-{NEW}" in refusal(tree)


def test_proxmox_boots_the_newest_kernel_unless_one_is_pinned(tree):
    listing = f"Manually selected kernels:\nNone.\n\nAutomatically selected kernels:\n{NEW}-pve\n{OLD}-pve\n"
    tree.put({"/etc/kernel/proxmox-boot-uuids": "1234-ABCD", "/proc/cmdline": LINE, "listing": listing})
    tree.program("proxmox-boot-tool", "cat $ROOT/listing")
    tree.program("uname", f"echo {OLD}-pve")
    assert f"would boot {NEW}-pve" in refusal(tree)
    assert f"`proxmox-boot-tool kernel pin {OLD}-pve`" in refusal(tree)
    tree.put({"listing": f"{listing}\nPinned kernel:\n{OLD}-pve"})
    assert not refusal(tree)
    tree.put({"listing": f"{listing}\nKernel pinned on next-boot:\n{OLD}-pve"})  # a run boots twice
    assert f"would boot {NEW}-pve" in refusal(tree)


def test_a_loader_that_cannot_be_read_gives_a_warning_if_there_is_a_newer_kernel(tree):
    tree.put({"/proc/cmdline": LINE, f"/boot/vmlinuz-{OLD}": ""})
    tree.program("uname", f"echo {OLD}")
    assert next_kernel_finding(tree) is None
    tree.put({f"/boot/vmlinuz-{NEW}": ""})
    warning = next_kernel_finding(tree)
    assert (f"has {NEW} too" in warning.text, warning.blocks) == (True, False)


@pytest.mark.parametrize(
    ("other", "warning", "blocks"),
    [
        ("", "WARN: /dev/disk/by-uuid/1234-ABCD does not exist - clean 'the list'!", True),
        ("5678-ABCD is configured with: uefi", "WARN: /dev/disk/by-uuid/1234-ABCD does not exist", False),
        ("5678-ABCD is configured with: uefi", "mount of /dev/disk/by-uuid/1234-ABCD failed", True),
    ],
)
def test_an_esp_that_proxmox_would_skip(tree, other, warning, blocks):
    tree.put({"/etc/kernel/proxmox-boot-uuids": "1234-ABCD", "/etc/kernel/cmdline": LINE, "/proc/cmdline": LINE})
    tree.program("proxmox-boot-tool", f'echo "{other}"; echo "{warning} - skipping" >&2')
    (finding,) = findings(tree, "kernel_cmdline", "nosmt")
    assert ("1234-ABCD" in finding.text, finding.blocks) == (True, blocks)
