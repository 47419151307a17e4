"""Count what passes between a command and an S3 server on loopback, through a relay."""

import os
import socket
import socketserver
import threading
from collections import Counter
from contextlib import contextmanager, suppress
from unittest.mock import patch
from urllib.parse import urlsplit


@contextmanager
def counted_traffic():
    """Gives a counter of `requests`, bytes `up` and bytes `down`."""
    counts, target, lock = Counter(), urlsplit(os.environ["AWS_ENDPOINT_URL"]), threading.Lock()

    def pump(source, sink, way):
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(1 << 20):
                with lock:
                    counts[way] += len(data)
                    counts["requests"] += way == "up" and b" HTTP/1.1\r\n" in data[:2048]
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection((target.hostname, target.port)) as server:
                down = threading.Thread(target=pump, args=(server, self.request, "down"))
                down.start()
                pump(self.request, server, "up")
                down.join()

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as relay:
        relay.daemon_threads = True
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        with patch.dict(os.environ, AWS_ENDPOINT_URL=f"http://127.0.0.1:{relay.server_address[1]}"):
            yield counts
        relay.shutdown()
