"""Sets a command's process up: logs, the event loop and the garbage collector."""

import asyncio
import gc
import logging
import signal
import sys
from collections.abc import AsyncIterator, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Any, TypeVar

import structlog
import uvloop

from stream_app.audit.keys import Keyring
from stream_app.cli.background import running
from stream_app.judge.choose import AbsentJudge, open_judge
from stream_app.judge.port import Judge
from stream_app.model.policy import Policy, policy_from_toml
from stream_app.model.settings import Settings
from stream_app.model.toml_files import read_toml_text
from stream_app.pipeline.context import Context
from stream_app.pipeline.live_policy import judged_by
from stream_app.pipeline.permanent_log import PermanentLog
from stream_app.pipeline.policy_history import PolicyHistory

logger = structlog.get_logger()

T = TypeVar("T")

_REPEAT_AFTER_S = 10


class _NoRepeats(logging.Filter):
    """While a broker is away, aiokafka logs the same few lines a hundred times a second."""

    def __init__(self) -> None:
        super().__init__()
        self._logged_at: dict[tuple[str, int], float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        place = record.pathname, record.lineno
        if record.created - self._logged_at.get(place, 0) < _REPEAT_AFTER_S:
            return False
        self._logged_at[place] = record.created
        return True


def run(work: Coroutine[Any, Any, T], settings: Settings, *, as_service: bool = False) -> T:
    _configure_logs(settings, as_service)
    # Thousands of calls in flight make many long-lived objects, which the default would scan over and over.
    gc.set_threshold(50_000, 20, 100)
    return uvloop.run(work)


def stop_on_signal() -> asyncio.Event:
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    return stop


@asynccontextmanager
async def open_context(
    settings: Settings,
    policy_file: Path | None,
    keyring: Keyring,
    *,
    judges: bool = True,
    policies: PermanentLog | None = None,
) -> AsyncIterator[Context]:
    """With `policies`, an applied policy takes the file's place, now or whenever one comes."""

    def judge_for(policy: Policy) -> Judge:
        return open_judge(settings, policy) if judges else AbsentJudge()

    path = policy_file or settings.policy
    name = f"The policy {path}"
    text = read_toml_text(path, name) if path else None
    own = policy_from_toml(text or "", name)
    history = PolicyHistory(policies, keyring) if policies else None
    applied = await history.choose(text, own.version, name) if history else None
    policy = applied.load() if applied else own
    if path and policy.version != own.version:
        logger.warning("policy_file_superseded", file=str(path), by=policy.version)
    context = Context.of(settings, policy, judge_for(judged_by(policy)), keyring, applied)
    gc.freeze()
    async with AsyncExitStack() as resources:
        resources.push_async_callback(context.live.close)
        if history:
            context.live.announce()
            await resources.enter_async_context(
                running("policies", lambda: context.live.follow(history, judge_for))
            )
        yield context


def _configure_logs(settings: Settings, as_service: bool) -> None:
    processors = structlog.processors
    stamps: list[Any] = [processors.add_log_level, processors.TimeStamper(fmt="iso", utc=True)]
    renderer: Any = (
        processors.JSONRenderer()
        if as_service and not sys.stderr.isatty()
        else structlog.dev.ConsoleRenderer(colors=False)
    )
    quiet = not as_service and settings.log_level == "info"
    structlog.configure(
        processors=[*stamps, renderer],
        wrapper_class=structlog.make_filtering_bound_logger("warning" if quiet else settings.log_level),
        logger_factory=structlog.PrintLoggerFactory(sys.stderr),
    )
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            processor=renderer,
            foreign_pre_chain=[*stamps, structlog.stdlib.add_logger_name, processors.format_exc_info],
        )
    )
    # Never lower: at debug level, aiokafka, Faust and the openai SDK log whole records and prompts.
    handler.setLevel(logging.WARNING if as_service else logging.CRITICAL)
    handler.addFilter(_NoRepeats())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
