"""A Proxmox node, through its own commands: `qm`, `pvesh`, `pvesm` and `pvecm`."""
