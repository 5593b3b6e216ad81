"""The HTTP server of a home's Manager, as a client sees it."""
import http.client
import json
import re
import ssl
from dataclasses import dataclass
from typing import Any, Optional
from urllib.parse import urlsplit

from tests.rig.home import Home
from tests.rig.waiting import PATIENCE, wait_until


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    text: str

    @property
    def json(self) -> Any:
        return json.loads(self.text)


class Web:
    def __init__(self, home: Home, tls: Optional[ssl.SSLContext] = None) -> None:
        self.page = wait_until(lambda: home.run("status", "--url", check=False).stdout.strip(),
                               "the Manager to serve HTTP")
        self.token = self.page.partition("token=")[2]
        self.port = urlsplit(self.page).port
        self._tls = tls

    def ask(self, method: str, path: str, body: Any = None,
            headers: Optional[dict[str, str]] = None) -> Reply:
        """Sends the token, unless there are other headers. A body that is not text goes as JSON."""
        connection = (
            http.client.HTTPSConnection("127.0.0.1", self.port, timeout=PATIENCE, context=self._tls)
            if self._tls else http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE))
        try:
            connection.request(
                method, path, body if body is None or isinstance(body, str) else json.dumps(body),
                {"Authorization": f"Bearer {self.token}"} if headers is None else headers)
            reply = connection.getresponse()
            return Reply(reply.status, reply.headers, reply.read().decode())
        finally:
            connection.close()

    def api(self, method: str, path: str, body: Any = None, expect: int = 200) -> Any:
        reply = self.ask(method, f"/api/v1{path}", body)
        assert reply.status == expect, reply.text
        return reply.json

    def metrics(self) -> dict[str, float]:
        """Each sample, by its name and labels as they are written."""
        text = self.ask("GET", "/metrics", headers={}).text
        return {name: float(value) for name, value in re.findall(r"^(\w.*) (\S+)$", text, re.M)}
