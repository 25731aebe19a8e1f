# Blockbridge's technote on low-latency storage in Proxmox, on libvirt. docs/libvirt.md is the guide.
name: libvirt-qd1
description: QD1 read latency of a libvirt VM's disk, tuned step by step, against bare metal

vars:
  kvm: {about: "The libvirt host: root@HOST, or local", default: local}
  vm: {about: "The name of the VM to test", offer: libvirt_vms, host: kvm}
  disk: {about: "Its spare disk, such as vdb", offer: libvirt_disks, host: kvm}
  guest: {about: "The SSH login to that VM", offer: libvirt_logins, host: kvm}
  nic: {about: "The host's interface to the storage, a list like [a,b], or none", offer: storage_nics, host: kvm, optional: true}
  guest_sudo: false
  size: 1G  # small enough for the array's cache, so that its media do not hide the host's latency
  sizes: [4k, 8k, 16k, 32k, 64k, 128k, 256k]
  aio: native
  cache: none  # libvirt's default would read the host's memory, and forbids native I/O
  rx_usecs: auto
  irq_cpu: auto
  iothread_cpu: auto
  vcpu_cpus: auto
  vcpus: auto
  avoid_cpus: auto
  guest_disk: auto
  host_disk: auto

hosts:
  kvm: {ssh: $kvm}
  guest: {ssh: $guest, sudo: $guest_sudo, hypervisor: kvm, vm: $vm}

discover:
  - host: kvm
    libvirt_vm:
      {vm: $vm, disk: $disk, guest: guest, vcpus: vcpus, guest_path: guest_disk, host_path: host_disk, other_cpus: avoid_cpus,
       cache: $cache}
  - host: kvm
    cpus: {interface: $nic, avoid: $avoid_cpus, roles: {irq_cpu: one, iothread_cpu: one, vcpu_cpus: $vcpus}}
  - host: kvm
    libvirt_neighbours: {vm: $vm, cpus: [$irq_cpu, $iothread_cpu, $vcpu_cpus]}
  - host: kvm
    storage_path: {interface: $nic}
    nic_moderation: {interface: $nic, usecs: rx_usecs}

workloads:
  qd1:
    tool: fio
    host: guest
    filename: $guest_disk
    size: $size
    if_empty: fill  # a new thin volume reads zeros without touching storage
    rw: read
    bs: $sizes
    direct: 1
    ioengine: libaio
    iodepth: 1
    cpus_allowed: 0

warmup: 5m
measure: 10m
rounds: 4

baseline:
  host: kvm
  apply:
    - vm_disk: {vm: $vm, disk: $disk, iothread: default, aio: default, cache: $cache}

steps:
  - name: iothread
    description: The disk's I/O leaves QEMU's main loop for a thread of its own
    host: kvm
    apply:
      - vm_disk: {vm: $vm, disk: $disk, controller: virtio-scsi-single, iothread: 1, aio: $aio, cache: $cache}

  - name: nic-moderation
    description: The NIC interrupts at once instead of waiting for more packets
    host: kvm
    apply:
      - nic_coalesce: {interface: $nic, adaptive-rx: off, rx-usecs: $rx_usecs}

  - name: irq-affinity
    description: All of the NIC's interrupts go to one CPU
    host: kvm
    apply:
      - service: {irqbalance: stopped}
      - irq_affinity: {interface: $nic, cpus: $irq_cpu, spread: false}

  - name: pinning
    description: Each vCPU and the IOThread get a core on the interrupt CPU's L3 cache
    needs: [iothread]
    host: kvm
    apply:
      - vcpu_affinity: {vm: $vm, cpus: $vcpu_cpus}
      - iothread_affinity: {vm: $vm, disk: $disk, cpus: $iothread_cpu}

  - name: halt-polling
    description: An idle vCPU polls for a while before it halts
    host: guest
    apply:
      - halt_polling: {}

  - name: idle-states
    description: The interrupt and IOThread CPUs never sleep
    host: kvm
    apply:
      - cpu_idle: {cpus: [$irq_cpu, $iothread_cpu], disable: all}

  - name: mitigations-off
    description: The host runs without its defences against speculative execution
    host: kvm
    apply:
      - kernel_cmdline: {add: [mitigations=off]}

references:
  - name: bare-metal
    description: The tuned host reads the same volume itself, on the IOThread's CPU
    with:
      qd1: {host: kvm, filename: $host_disk, cpus_allowed: $iothread_cpu, if_empty: ignore}
