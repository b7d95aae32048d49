"""`turnwatch serve` as a process, on either engine, with a client for each of its users."""

import json
import os
from pathlib import Path

import httpx2

from stream_app.audit.keys import Keyring
from stream_app.web.auth import Caller, Role
from stream_app.web.auth.tokens import issue
from tests.support.commands import SECRET, TURNWATCH
from tests.support.deployment import WorkerProcess, wait_until

EXAMPLE_POLICY = Path(__file__).parents[2] / "docs" / "example-policy.toml"


def bearer(name, role, tenant=None, queues=None):
    caller = Caller(name, frozenset({Role(role)}), tenant, queues and frozenset(queues))
    return {"Authorization": f"Bearer {issue(Keyring(SECRET), caller, 3600)[0]}"}


class Server:
    """With a `Deployment` it runs on Kafka beside one worker. Without, it is embedded."""

    def __init__(self, folder, settings, deployment=None):
        self.folder, self.deployment, self.processes = folder, deployment, []
        self.env = {"TURNWATCH_SECRET": SECRET, "TURNWATCH_DATA_DIR": str(folder / "data")}
        self.env |= (deployment.env if deployment else {}) | settings
        self.source = "kafka" if deployment else folder / "data"
        self.port, self._clients = 0, []

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception):
        self.kill()
        for client in self._clients:
            client.close()
        if exception[0]:
            print(*(process.log[-2000:] for process in self.processes))

    def start(self):
        self.worker = self.deployment and self.deployment.start_worker(**self.env)
        self.process, self.port = self.start_replica(self.port)
        if self.worker:
            self.worker.ready()
            wait_until(
                lambda: self.client("analyst").get("/v1/reviews").status_code == 200, "every partition"
            )

    def start_replica(self, port=0):
        log_file = self.folder / f"server-{len(self.processes)}.log"
        process = WorkerProcess([*TURNWATCH, "serve", "--port", str(port)], os.environ | self.env, log_file)
        self.processes.append(process)
        (line,) = (
            each for each in process.wait_for_log("server_listening").log.splitlines() if '"url"' in each
        )
        return process, int(json.loads(line)["url"].rpartition(":")[2])

    def kill(self):
        for process in filter(None, (*self.processes, self.worker)):
            process.kill()

    def client(self, name=None, role=None, *, port=None, **scope):
        headers = bearer(name, role or name, **scope) if name else {}
        url = f"http://127.0.0.1:{port or self.port}"
        self._clients.append(Client(base_url=url, headers=headers, timeout=90, trust_env=False))
        return self._clients[-1]


class Client(httpx2.Client):
    def ask(self, method, path, expect=200, **options):
        response = self.request(method, path, **options)
        assert response.status_code == expect, response.text
        return response.json()

    def event(self, event, expect=200, **params):
        return self.ask("POST", "/v1/events", expect, json=event, params=params)

    def review(self, review_id, expect=200, **params):
        return self.ask("GET", f"/v1/reviews/{review_id}", expect, params=params)

    def reviews(self, expect=200, **params):
        return self.ask("GET", "/v1/reviews", expect, params=params).get("reviews")

    def decide(self, review_id, decision, expect=200, **fields):
        return self.ask("POST", f"/v1/reviews/{review_id}", expect, json={"decision": decision, **fields})
