import asyncio
import contextlib
import logging

from sandhost.util.logs import log

LOOP = asyncio.new_event_loop()


@contextlib.contextmanager
def no_internal_error():
    """The host turns a bug of its own into a fault, and logs it. Here it is raised again."""
    errors = []

    def note(record):
        record.getMessage()
        errors.extend(record.exc_info[1:2] if record.exc_info else ())
        return False

    LOOP.set_exception_handler(lambda _, context: errors.append(context.get("exception") or Exception(context)))
    for logger in (log, logging.getLogger("asyncio")):
        logger.addFilter(note)
    try:
        yield
    finally:
        for logger in (log, logging.getLogger("asyncio")):
            logger.removeFilter(note)
    if errors:
        raise errors[0]
