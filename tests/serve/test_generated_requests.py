"""Requests that schemathesis makes up from the server's own OpenAPI file."""

import re
import subprocess
import sys
from pathlib import Path

import orjson

from tests.serve.conftest import serving
from tests.serve.test_api import DRAFT, EMAIL, held

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


def test_no_request_gets_a_5xx_or_an_answer_outside_the_schema(request, tmp_path):
    with serving("embedded", request, tmp_path) as server:
        admin = server.client("admin")
        ids = [admin.event(event)["ruling"]["review_id"] for event in (EMAIL, DRAFT | {"answer": ""})]
        # Made-up ids would only ever find nothing.
        (tmp_path / "schemathesis.toml").write_text(
            f"[dictionaries.reviews]\nvalues = {orjson.dumps([*ids, held(admin, 'held')]).decode()}\n"
            '[parameters]\n"path.review_id" = { dictionary = "reviews", probability = 0.8 }\n'
            '"query.wait" = 0.05\n'
        )
        done = subprocess.run(
            [
                Path(sys.executable).with_name("schemathesis"),
                *("run", str(admin.base_url.join("/openapi.json")), "--checks", CHECKS, "--seed", "1"),
                *("--header", f"Authorization: {admin.headers['Authorization']}", "--max-examples", "40"),
                *("--phases", "examples,coverage,fuzzing", "--suppress-health-check", "all"),
            ],
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout[-6000:] + done.stderr
        counts = admin.get("/metrics").text
        assert 'status="5' not in counts
        for route in ("post_event", "decide_review", "get_review"):
            assert re.search(f'route="{route}",status="(200|409)"', counts), route
