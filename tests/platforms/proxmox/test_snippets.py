"""Which storage install.sh puts the hook script on."""

import pytest

from bench.platforms.proxmox.hook import start_hook

LOCAL = {"storage": "local", "content": "iso,snippets", "active": 1, "shared": 0}
SHARED = {"storage": "nfs", "content": "snippets,images", "active": 1, "shared": 1}


@pytest.mark.parametrize(
    ("storages", "in_cluster", "given", "said"),
    [
        ([LOCAL], False, "", "chose local"),
        ([LOCAL, SHARED], True, "", "chose nfs"),
        ([LOCAL, SHARED | {"active": 0}], True, "", "SNIPPETS=local sh install.sh"),
        ([LOCAL], True, "local", "chose local"),
        ([LOCAL | {"content": "iso"}], False, "", "pvesm set local --content iso,vztmpl,backup,snippets"),
    ],
)
def test_a_cluster_needs_shared_storage(pve, host, storages, in_cluster, given, said):
    pve.answer("/nodes/localhost/storage", storages)
    pve.answer("/storage/local", {"content": "iso,vztmpl,backup", "storage": "local"})
    if in_cluster:
        pve.join_cluster(nodes=3, online=3)
    precondition = start_hook("101", {}, "", "/nowhere").precondition
    assert (
        said
        in host.run(f'refuse() {{ echo "$1"; exit; }}; SNIPPETS={given}\n{precondition}\necho chose $storage').stdout
    )
