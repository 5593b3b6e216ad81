"""Two network namespaces, joined by a veth pair and to nothing else."""
import json
import secrets
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Iterator

from tests.rig.system import run

INTERFACE = "veth0"  # its name in both namespaces


@cache
def namespaces_allowed() -> bool:
    return run("unshare", "--net", "--mount", "true", check=False).returncode == 0


def join(near: str, far: str) -> None:
    run("ip", "link", "add", INTERFACE, "netns", near, "type", "veth",
        "peer", "name", INTERFACE, "netns", far)
    for name in near, far:
        run("ip", "-netns", name, "link", "set", INTERFACE, "up")


@contextmanager
def namespace_pair() -> Iterator[tuple[str, str]]:
    near, far = (f"strait-{secrets.token_hex(4)}" for _ in range(2))
    with ExitStack() as cleanup:
        for name in near, far:
            run("ip", "netns", "add", name)
            cleanup.callback(run, "ip", "netns", "delete", name)
        join(near, far)
        yield near, far


def received(namespace: str) -> dict[str, int]:
    """What the namespace's interface has counted, such as "bytes" and "packets"."""
    shown = run("ip", "-netns", namespace, "-json", "-stats", "link", "show", INTERFACE)
    return dict(json.loads(shown.stdout)[0]["stats64"]["rx"])
