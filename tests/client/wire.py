"""Actions as they are sent, and a server that answers from a script."""

import json
import threading
from contextlib import contextmanager
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from stream_app.model.actions import ROUTING
from tests.support.deployment import wait_until
from tests.support.server import bearer


def address(server, tenant=None):
    token = bearer("gateway", "gateway", tenant)["Authorization"].removeprefix("Bearer ")
    return f"http://127.0.0.1:{server.port}", token


def action(session_id="s", seq=1, action="continue", **fields):
    return {
        "event_id": f"{session_id}-{seq}-action",
        "tenant": None,
        "session_id": session_id,
        "seq": seq,
        "decided_at": datetime.now(UTC).isoformat(),
        "input_id": f"input-{seq}",
        "action": action,
        "routing": ROUTING.get(action, "allow"),
    } | fields


def answer_to(event, **fields):
    return 200, action(**{"session_id": event["session_id"], "input_id": event["event_id"]} | fields)


def open_review(reviewer):
    return wait_until(reviewer.reviews, "a review", 30)[0]["id"]


@contextmanager
def scripted_gate(script):
    """Yields its address and the events it got.

    `script(event, path)` gives a status and a body, or None to hang up. A GET has no event.
    """
    events = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            events.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.reply(script(events[-1], self.path))

        def do_GET(self):
            self.reply(script(None, self.path))

        def reply(self, scripted):
            if scripted:
                status, body = scripted
                self.send_response(status)
                self.send_header("Location", "/elsewhere")
                self.end_headers()
                self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", events
        finally:
            server.shutdown()
