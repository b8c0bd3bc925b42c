"""Worker threads that one visitor cannot monopolize."""

from collections.abc import Callable
from typing import Any
from weakref import WeakValueDictionary

from anyio import CapacityLimiter, to_thread
from starlette.requests import Request

from eyeforge.ui.http.access import get_visitor_id


class FairPool:
    """A FIFO queue in which each visitor has at most `visitor_limit` calls, however many their tabs send."""

    def __init__(self, thread_count: int, visitor_limit: int = 1) -> None:
        self._threads = CapacityLimiter(thread_count)
        self._visitor_limit = visitor_limit
        self._visitor_limiters: WeakValueDictionary[str, CapacityLimiter] = WeakValueDictionary()

    async def run_call[Result](self, request: Request, function: Callable[..., Result], *arguments: Any) -> Result:
        limiter = self._visitor_limiters.setdefault(get_visitor_id(request), CapacityLimiter(self._visitor_limit))
        async with limiter:
            return await to_thread.run_sync(function, *arguments, limiter=self._threads)
