"""libvirt with QEMU, through `virsh`."""
