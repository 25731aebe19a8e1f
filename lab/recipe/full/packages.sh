#!/bin/sh
# As ../packages.sh, with the full image's packages on top.
exec sh "$(dirname "$0")/../packages.sh" "$1" \
  --include=linux-image-6.12-amd64,xz-utils,systemd-boot,ovmf,dosfstools,mtools \
  --include=qemu-guest-agent,tuned,openvswitch-switch,lvm2,thin-provisioning-tools,sg3-utils-udev \
  --include=libvirt-daemon-system,libvirt-daemon-driver-qemu,libvirt-clients,qemu-system-x86,qemu-utils
