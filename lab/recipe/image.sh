#!/bin/sh
# Make FOLDER/disk.img and its SSH keys from the packages in TARBALL. Run as root; needs no loop device.
# A third argument is a file that adds to the recipe.
set -eu
umask 022
PATH="$PATH:/usr/sbin:/sbin"
export LC_ALL=C TMPDIR=/tmp
recipe=$(dirname "$0") folder=$1 tarball=$2
root=$folder/root
uuid=6c61626c-6162-4c61-a26c-61626c61626c

configure() {
  cp -R --no-preserve=mode,ownership "$recipe/root/." "$root"
  chmod 755 "$root/usr/local/sbin/lab-link"
  chmod 440 "$root/etc/sudoers.d/tester"
  echo lab > "$root/etc/hostname"
  echo '127.0.0.1 localhost lab' > "$root/etc/hosts"
  : > "$root/etc/resolv.conf"
  echo "UUID=$uuid / ext4 noatime 0 0" > "$root/etc/fstab"
  # These have nothing to find here, and slow update-grub.
  rm -f "$root"/etc/grub.d/05_* "$root"/etc/grub.d/20_* "$root"/etc/grub.d/30_*
  chroot "$root" systemd-machine-id-setup
  chroot "$root" systemctl disable irqbalance.service
  chroot "$root" sh -c 'cd /etc/systemd/system && rm -f timers.target.wants/* */nvm*.service */iperf3.service */fio.service */e2scrub*'
  chroot "$root" systemctl mask getty.target getty-static.service serial-getty@ttyS0.service \
    modprobe@drm.service modprobe@fuse.service modprobe@efi_pstore.service modprobe@dm_mod.service modprobe@loop.service \
    dev-hugepages.mount dev-mqueue.mount sys-kernel-tracing.mount sys-fs-fuse-connections.mount \
    proc-sys-fs-binfmt_misc.automount systemd-binfmt.service systemd-pstore.service systemd-sysusers.service \
    systemd-firstboot.service systemd-random-seed.service systemd-journal-flush.service systemd-tmpfiles-clean.timer \
    systemd-update-utmp.service systemd-update-utmp-runlevel.service ldconfig.service
  chroot "$root" systemctl set-default multi-user.target
}

add_logins() {
  rm -f "$root"/etc/ssh/ssh_host_*
  ssh-keygen -q -t ed25519 -N '' -C lab -f "$root/etc/ssh/ssh_host_ed25519_key"
  cp "$root/etc/ssh/ssh_host_ed25519_key.pub" "$folder/host_key.pub"
  ssh-keygen -q -t ed25519 -N '' -C lab -f "$folder/key"
  # Without PAM, sshd refuses a locked account; "*" matches no password but is not locked.
  chroot "$root" useradd --create-home --shell /bin/bash --password '*' tester
  for home in root home/tester; do
    install -D -m 644 "$folder/key.pub" "$root/$home/.ssh/authorized_keys"
  done
  chroot "$root" chown -R tester: /home/tester
}

# The first grub.cfg is written here, since update-grub needs the running guest. Both boot the newest kernel.
add_boot_files() {
  kernels=$(ls -v "$root/lib/modules")
  for kernel in $kernels; do
    chroot "$root" mktirfs -o "/boot/initrd.img-$kernel" --auto-modules=no --microcode=no \
      --include-modules=virtio_pci,virtio_blk,crc32c_generic,ext4 "$kernel"
    gzip -dc "$root/boot/initrd.img-$kernel" > "$root/boot/initrd"
    mv "$root/boot/initrd" "$root/boot/initrd.img-$kernel"
  done
  mkdir -p "$root/boot/grub"
  cp -R "$root/usr/lib/grub/i386-pc" "$root/boot/grub"
  . "$root/etc/default/grub"
  cmdline="root=UUID=$uuid ro $GRUB_CMDLINE_LINUX $GRUB_CMDLINE_LINUX_DEFAULT"
  cat > "$root/boot/grub/grub.cfg" <<END
linux /boot/vmlinuz-$kernel $cmdline
initrd /boot/initrd.img-$kernel
boot
END
  chroot "$root" grub-mkimage --format=i386-pc --prefix='(,msdos1)/boot/grub' --output=/boot/grub/i386-pc/core.img \
    biosdisk part_msdos ext2 normal linux
}

# GRUB's boot sector loads core.img from the sectors that follow it, up to the one partition at 1 MiB.
make_disk() {
  disk=$folder/disk.img
  cat "$root/boot/grub/i386-pc/boot.img" "$root/boot/grub/i386-pc/core.img" > "$disk"
  dd if=/dev/zero of="$disk" bs=1 seek=440 count=70 conv=notrunc status=none
  truncate -s 4G "$disk"
  echo 'start=2048, type=83, bootable' | sfdisk --quiet --wipe never "$disk"
  mkfs.ext4 -q -F -U "$uuid" -E offset=1048576,nodiscard,lazy_itable_init=0 -N 65536 -d "$root" "$disk" 4095M
  chmod 444 "$disk"
}

configure_more() { :; }
add_more_boot_files() { :; }
if [ $# -gt 2 ]; then . "$3"; fi

mkdir "$root"
tar -xf "$tarball" -C "$root" --numeric-owner
configure
configure_more
add_logins
add_boot_files
add_more_boot_files
make_disk
rm -rf --one-file-system "$root"
chown -R --reference="$folder" "$folder"
