"""The study's initiator as a made-up tree: 72 CPUs and a NIC with ntuple steering, which the lab cannot have."""

import re

from tests.support.knobs import TreeHost

NQN = "nqn.2026-01.org.example:bench"
CONTROLLER = "/sys/class/nvme/nvme3"
# Rules are lines of `id source port destination port queue`, printed in ethtool's layout.
_ETHTOOL = r"""rules=$ROOT/rules
case $1 in
-k) echo "Features for $2:"; echo "ntuple-filters: $(cat $ROOT/ntuple)" ;;
-K) echo $4 > $ROOT/ntuple ;;
-n) awk '{ printf "Filter: %s\n\tRule Type: TCP over IPv4\n\tSrc IP addr: %s mask: 0.0.0.0\n", $1, $2
  printf "\tDest IP addr: %s mask: 0.0.0.0\n\tTOS: 0x0 mask: 0xff\n\tSrc port: %s mask: 0x0\n", $4, $3
  printf "\tDest port: %s mask: %s\n\tAction: Direct to queue %s\n\n", $5, $5 ? "0x0" : "0xffff", $6 }' $rules ;;
-N) if [ $3 = delete ]; then sed -i "/^$4 /d" $rules; exit; fi
  id=${16:-$(($(sort -n $rules | sed 's/ .*//;q') - 1))}
  sed -i "/^$id /d" $rules; echo $id $6 $8 ${10} ${12} ${14} >> $rules ;;
*) exit 1
esac"""
# Ports are in the opposite order to the queues. A read adds 76 bytes sent and 4152 received: header digests are on.
_SS = r"""awk -v n=$(($(cat $ROOT/sys/class/nvme/nvme3/queue_count) - 1)) '{ reads[$1 % n + 1] += 32 }
END { for (q = 0; q <= n; q++) printf "ESTAB 0 0 192.0.2.1:%d 192.0.2.9:4420\n\t bytes_acked:%d bytes_received:%d\n",
  50000 - q, 1225 + 76 * reads[q], 152 + 4152 * reads[q] }' $ROOT/reads"""


class Initiator(TreeHost):
    def __init__(self, root, io_queues, nic_queues, cpus="0-71"):
        super().__init__(root)
        irqs = {100 + queue: f"mlx5_comp{queue}@pci:0000:01:00.0" for queue in range(nic_queues)}
        self.add_port("fast0", "pci0000:00/0000:01:00.0", {99: "mlx5_async0@pci:0000:01:00.0", **irqs})
        self.put({"/sys/devices/system/cpu/online": cpus, "/ntuple": "off", "/sys/module/nvme_tcp/refcnt": "1"})
        self.put({"/proc/kallsyms": "0 d nvme_tcp_ctrl_list", "/run/other": "", "/dev/options": "nr_io_queues=%d"})
        self.put({"/rules": "1023 192.0.2.77 22 192.0.2.1 0 1"})
        (root / "reads").touch()
        for queue in range(nic_queues):
            folder = "/sys/class/net/fast0/queues"
            self.put({f"{folder}/rx-{queue}/rps_cpus": "00,00000000,00000000", f"{folder}/tx-{queue}/xps_cpus": "3"})
        shown = {"subsysnqn": NQN, "transport": "tcp", "state": "live", "queue_count": str(io_queues + 1)}
        shown |= {"address": "traddr=192.0.2.9,trsvcid=4420,src_addr=192.0.2.1", "nvme2c3n1/nsid": "1"}
        shown |= {f"nvme2c3n1/mq/{q}/cpu_list": ", ".join(map(str, range(q, 72, io_queues))) for q in range(io_queues)}
        self.put({f"{CONTROLLER}/{name}": text for name, text in shown.items()})
        self.program("ethtool", _ETHTOOL)
        self.program("ss", _SS)
        self.program("taskset", 'echo "${2%%,*}" >> $ROOT/reads')
        self.program("udevadm", "true")
        self.program("ip", "echo 192.0.2.9 dev fast0 src 192.0.2.1")

    def moved(self, text):
        return re.sub(r"(?<![\w/])/dev/nvme-fabrics", f"{self.root}/dev/options", super().moved(text))
