"""Made-up hosts with two kernels, of which the newer runs. tests/lab/test_boot.py has the real systemd-boot."""

import re
from pathlib import Path

from bench.knobs import knob_named
from tests.support.knobs import find, reading

OLD, NEW = "6.8.12-4", "6.14.8-2"
LINE = "root=/dev/vda1 ro kvm-intel.ple_gap=128  quiet"
# The layout is that of systemd 252.
BOOTCTL = r"""cd $ROOT/boot/efi/loader; default=$(sed -n 's/^default //p' loader.conf)
for id in $(ls entries | grep 'conf$' | sort -rV); do
  echo "         type: Boot Loader Specification Type #1 (.conf)"
  echo "        title: Debian$([ $id != "${default:=$id}" ] || echo ' (default)')"; : "${default:=$id}"
  printf '           id: %s\n       source: %s\n' $id $PWD/entries/$id
  sed -n 's/^version */      version: /p; s/^linux */        linux: /p' entries/$id
  sed -n 's/^options *//p' entries/$id | sed '1s/^/      options: /; 2,$s/^/               /'; echo
done"""


def add_kernel(tree, folder, release, options=LINE):
    entry = f"title Linux ({release})\nversion {release}\nlinux /vmlinuz-{release}\noptions {options}"
    tree.put({f"{folder}/loader/entries/id-{release}.conf": entry})


def with_systemd_boot(tree):
    info = "/sys/firmware/efi/efivars/LoaderInfo-4a67b082-0a4c-41cf-b6c7-440b29bb8c4f"
    tree.put({info: "\6\0\0\0" + "\0".join("systemd-boot 252"), "/boot/efi/loader/loader.conf": "timeout 3"})
    tree.put({"/etc/kernel/cmdline": f"# not quiet\n{LINE}"})
    add_kernel(tree, "/boot/efi", OLD, f"{LINE} mitigations=auto,nosmt")
    add_kernel(tree, "/boot/efi", NEW, LINE.replace("  ", "\noptions "))
    add_kernel(tree, "/boot/efi", "5.0-other", "root=/dev/vdb1 quiet")
    tree.program("bootctl", BOOTCTL)

    def line():
        entry = next(each for each in tree.run("bootctl list").stdout.split("\n\n") if "(default)" in each)
        return r"initrd=\initrd " + " ".join(entry.partition("options:")[2].split())

    return _booted(tree, line)


def with_grubby(tree, options=f"{LINE} $tuned_params"):
    """RHEL 8's entries have `$kernelopts` for their options."""
    tree.put({"/boot/grub2/grubenv": f"saved_entry=id-{NEW}\nkernelopts={LINE}", "/etc/kernel/install.d/empty": ""})
    tree.put({"/etc/default/grub": f'GRUB_DEFAULT=saved\nGRUB_CMDLINE_LINUX="{LINE}"'})
    add_kernel(tree, "/boot", OLD, f"{LINE} mitigations=auto,nosmt")
    add_kernel(tree, "/boot", NEW, options)
    tree.program("grubby", Path(__file__).with_name("grubby.sh").read_text())

    def line():
        arguments = re.search(r'args="(.*)"', tree.run("grubby --info=DEFAULT").stdout)[1]
        return f"BOOT_IMAGE=(hd0,gpt2)/vmlinuz-{NEW} root=/dev/vda1 {arguments.replace('$tuned_params', '')}"

    return _booted(tree, line)


def check_a_failed_edit_is_seen_and_undone(tree, parameter, old):
    """The stand-ins for the boot tools fail while the file `broken` is there."""
    knob, before = knob_named("kernel_cmdline"), tree.snapshot("/etc", "/boot")
    (change,) = find(tree, "kernel_cmdline", parameter)
    tree.put({"broken": ""})
    assert not tree.run(knob.write_command(change.setting, change.value), check=False).ok
    assert "not installed" in reading(tree, change.setting).problem
    (tree.root / "broken").unlink()
    for _ in range(2):
        tree.run(knob.write_command(change.setting, old))
        assert tree.snapshot("/etc", "/boot") == before


def _booted(tree, line):
    tree.program("sync", ":")
    tree.program("uname", f'[ "$1" = -r ] && echo {NEW} || echo Linux')
    tree.reboot = lambda: tree.put({"/proc/cmdline": line()})
    tree.reboot()
    return tree
