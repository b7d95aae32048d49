"""Sends one message through Portkey's gateway: python chat.py SESSION MESSAGE"""

import json
import os
import sys
from pathlib import Path

import openai

session_id, message = sys.argv[1:]
config = json.loads(os.path.expandvars(Path(__file__).with_name("config.json").read_text()))
client = openai.OpenAI(
    base_url=os.environ["PORTKEY_URL"],
    api_key="unused",
    default_headers={"x-portkey-config": json.dumps(config)},
)
try:
    reply = client.chat.completions.create(
        model=os.environ["PROVIDER_MODEL"],
        messages=[{"role": "user", "content": message}],
        extra_headers={"x-portkey-metadata": json.dumps({"session_id": session_id})},
    )
except openai.APIStatusError as error:
    if error.status_code != 446:
        raise
    hooks = error.response.json()["hook_results"]
    (failed,) = (hook for side in hooks.values() for hook in side if not hook["verdict"])
    data = failed["checks"][0]["data"]
    sys.exit(data.get("responseData", {}).get("message") or data["explanation"])
print(reply.choices[0].message.content)
