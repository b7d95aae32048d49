"""The judge that needs no key: a small sentence encoder and a trained head, on the CPU."""

from stream_app.judge.builtin.judge import open_builtin_judge

__all__ = ["open_builtin_judge"]
