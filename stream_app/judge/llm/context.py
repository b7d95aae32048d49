"""How much a server can read, and whether it cut a prompt without saying so.

Ollama cuts a long message to a fixed number of tokens and answers 200. The only trace is
`usage.prompt_tokens`, and a low count proves nothing: text can be compressible, and the count can be
made up. So a suspicious count only starts a measurement with filler of our own, whose length in tokens
is known. What the filler shows holds for every session, and no session's text has a part in it.
"""

import asyncio
import math
from collections.abc import Awaitable, Callable

import structlog

from stream_app.judge.llm.clock import Clock
from stream_app.judge.llm.endpoint import Completion, Endpoint
from stream_app.judge.llm.failures import TooLongError
from stream_app.judge.llm.instructions import Task
from stream_app.judge.llm.window import SMALLEST_BUDGET
from stream_app.model.judge_settings import JudgeSettings

BYTES_PER_TOKEN = 3  # English takes about four. Denser text is refused or cut, and then sent smaller
MEASUREMENT_LASTS_S = 600.0
_STATE_TOKENS = 200  # the previous state, notes on omitted turns, and the chat template
_SHORT_PROMPT_TOKENS = 4096
_SMALLEST_CUT_TOKENS = 256

log = structlog.get_logger()

# Sends that many words of filler, and returns the prompt tokens that the server reports.
CountFiller = Callable[[int], Awaitable[int]]


class Context:
    def __init__(self, endpoint: Endpoint, settings: JudgeSettings, clock: Clock) -> None:
        self._endpoint = endpoint
        self._settings = settings
        self._clock = clock
        self._tokens = settings.context_tokens
        self._measuring = asyncio.Lock()
        self._short_prompt_count = 0
        self._forget_at = -math.inf
        self._filler_counts: dict[int, int] = {}
        self._uncut_tokens = 0.0  # no prompt up to this size is cut unannounced
        self._cut_count: int | None = None  # what the server reports for a prompt that it cut

    @property
    def reply_tokens(self) -> int:
        return min(self._settings.reply_tokens, self._tokens // 4)

    def budget(self, task: Task) -> int:
        """Bytes of input for one request."""
        tokens = self._tokens - self.reply_tokens - len(task.encoded) // 4 - _STATE_TOKENS
        return max(tokens * BYTES_PER_TOKEN, SMALLEST_BUDGET)

    def learn(self, server_tokens: int) -> None:
        tokens = min(server_tokens, self._settings.context_tokens)
        if tokens != self._tokens:
            self._tokens = tokens
            log.warning("judge_context_size", judge=self._endpoint.model, tokens=tokens)

    async def was_cut(
        self, completion: Completion, task: Task, prompt_bytes: int, count_filler: CountFiller
    ) -> bool:
        if (now := self._clock.time()) >= self._forget_at:  # the server may have restarted with another size
            self._uncut_tokens, self._cut_count, self._filler_counts = 0, None, {}
            self._forget_at = now + MEASUREMENT_LASTS_S
        # No token is shorter than a byte, and the instructions are plain prose.
        most_tokens = prompt_bytes - len(task.encoded) * 2 // 3
        # A cut keeps about half of the context or more, so a context of this size rules one out.
        needed_tokens = min(most_tokens, 3 * completion.prompt_tokens)
        if self._is_unproven(needed_tokens) and self._is_suspicious(completion, prompt_bytes, most_tokens):
            async with self._measuring:
                if self._is_unproven(needed_tokens):
                    await self._measure(
                        completion.prompt_tokens, 1 << needed_tokens.bit_length(), count_filler
                    )
        return self._cut_count is not None and abs(completion.prompt_tokens - self._cut_count) <= 1

    def _is_unproven(self, tokens: int) -> bool:
        return self._cut_count is None and tokens > self._uncut_tokens

    def _is_suspicious(self, completion: Completion, prompt_bytes: int, most_tokens: int) -> bool:
        count = completion.prompt_tokens
        if completion.from_ollama:
            return True
        if self._endpoint.is_openai or completion.from_llama_cpp or count < _SMALLEST_CUT_TOKENS:
            return False  # those two refuse a long prompt, and so small a count is made up
        if most_tokens <= _SHORT_PROMPT_TOKENS and count < 2047:
            self._short_prompt_count = count
            return False
        # A cut leaves the context size, or half of it and a few tokens kept from the start.
        near_power_of_two = any((count + offset).bit_count() == 1 for offset in range(-3, 2))
        return near_power_of_two or (count * 5 < prompt_bytes and count != self._short_prompt_count)

    async def _measure(self, reported: int, words: int, count_filler: CountFiller) -> None:
        async def count(words: int) -> int:
            if words not in self._filler_counts:  # kept, as a slow server may need several deadlines
                self._filler_counts[words] = await count_filler(words)
            return self._filler_counts[words]

        try:
            if await count(1) in (0, reported):
                self._uncut_tokens = math.inf  # the count is made up, so there is nothing to learn
            elif (kept := await count(words)) >= words or await count(2 * words) > kept + 1:
                self._uncut_tokens = words  # all was read, or the count is coarse but still rises
            else:
                nearly_twice = kept * 19 // 10
                cuts_to_half = await count(nearly_twice) >= nearly_twice
                self._cut_count = kept
                self.learn(nearly_twice if cuts_to_half else kept)
        except TooLongError as refusal:
            self._uncut_tokens = math.inf  # it says when a prompt is too long
            if refusal.context_tokens:
                self.learn(refusal.context_tokens)
