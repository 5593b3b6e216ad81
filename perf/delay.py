"""A loopback TCP proxy that adds a round trip's time, for kernels without netem."""
import queue
import socket
import threading
import time
from contextlib import contextmanager, suppress
from typing import Iterator

CHUNK = 1 << 18
CHUNKS_IN_FLIGHT = 1024


def _carry(inlet: socket.socket, outlet: socket.socket, delay: float) -> None:
    flying: queue.Queue[tuple[float, bytes]] = queue.Queue(CHUNKS_IN_FLIGHT)

    def receive() -> None:
        with suppress(OSError):
            while data := inlet.recv(CHUNK):
                flying.put((time.monotonic() + delay, data))
        flying.put((time.monotonic() + delay, b""))

    outlet.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    threading.Thread(target=receive, daemon=True).start()
    with suppress(OSError):
        for due, data in iter(flying.get, None):
            if (early := due - time.monotonic()) > 0:
                time.sleep(early)
            if not data:
                break
            outlet.sendall(data)
        outlet.shutdown(socket.SHUT_WR)


def _serve(client: socket.socket, port: int, delay: float) -> None:
    with client, socket.create_connection(("127.0.0.1", port)) as server:
        replies = threading.Thread(target=_carry, args=(server, client, delay), daemon=True)
        replies.start()
        _carry(client, server, delay)
        replies.join()


@contextmanager
def delayed(port: int, round_trip: float) -> Iterator[int]:
    """Yields a port that leads to `port`, with half of `round_trip` seconds added each way."""
    def accept() -> None:
        with suppress(OSError):
            while True:
                arguments = (listener.accept()[0], port, round_trip / 2)
                threading.Thread(target=_serve, args=arguments, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        try:
            yield listener.getsockname()[1]
        finally:
            listener.shutdown(socket.SHUT_RDWR)
