"""Writes a policy as the shortest file that loads as the same policy."""

from typing import Any

import tomli_w

from stream_app.model.policy import Policy, load_policy


def policy_to_toml(policy: Policy) -> str:
    return tomli_w.dumps(_beyond(*(each.model_dump(exclude_none=True) for each in (policy, load_policy()))))


def _beyond(table: dict[str, Any], default: dict[str, Any]) -> dict[str, Any]:
    return {
        key: _beyond(value, default[key]) if isinstance(value, dict) and key in default else value
        for key, value in table.items()
        if value != default.get(key)
    }
