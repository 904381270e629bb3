"""Answers the person's `sandhost allow` or `sandhost why`. It comes before the policies, so that none can stop it."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from pathlib import Path

from sandhost.engine.merge import join_contexts
from sandhost.model.decisions import HOST, Decision, Message
from sandhost.model.events import Event
from sandhost.stops import chat
from sandhost.storage.database import PATIENCE_SECONDS
from sandhost.storage.user_file import UserFile
from sandhost.views.message_text import text_block


async def obey(
    words: list[str], event: Event, file: UserFile, config_file: Path, judge: Callable[[], Awaitable[Decision]]
) -> Decision:
    """`judge` puts the prompt to the policies, if it is to go on to the model."""

    def carry_out() -> chat.Outcome:
        with contextlib.closing(file.another(PATIENCE_SECONDS)) as own:
            return chat.carry_out(words, event, own, config_file)

    outcome = await asyncio.to_thread(carry_out)
    if outcome.for_model and (decision := await judge()).verdict == "continue":
        decision.context = join_contexts([decision.context, outcome.for_model])
        decision.messages.append(Message(HOST, "notify", "info", outcome.for_person))
        return decision
    return Decision("handled", HOST, reply=[text_block(outcome.for_person)])
