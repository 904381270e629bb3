"""HTTP/1.1 on one connection. httptools parses; requests are handled one at a time, so answers keep their order."""

import time
from collections import deque
from collections.abc import Callable
from http import HTTPStatus

from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser

from sandhost.server.clients import LINGER_SECONDS, SLOW_CLIENT_SECONDS, Client, Clients
from sandhost.server.request import PREVIEW_BYTES, Refused, Request

# Longer than load balancers keep an idle connection.
_KEEPALIVE_SECONDS = 75
_LONGEST_LINE = 8190
_MOST_HEADERS = 128
# Of a head, or of what else the parser keeps to itself: trailers, and the extensions of a chunk.
_MOST_HEAD_BYTES = 1 << 16
# The parser cannot stop midway, so this bounds how many pipelined requests it makes at once.
_SLICE_BYTES = 1 << 14

_CLOSE = b"connection: close\r\n"
_CLOSING_STATUSES = frozenset((401, 408, 413))
_STATUS_LINES = {each.value: f"HTTP/1.1 {each.value} {each.phrase}\r\n".encode() for each in HTTPStatus}
_RARE_HEADERS = frozenset((b"transfer-encoding", b"expect"))


class Connection(Client):
    def __init__(self, handle: Callable[[Request], None], clients: Clients) -> None:
        """`handle` must see to it that `respond` is called once, also for a request that has a `problem`."""
        super().__init__(clients)
        self._handle = handle
        self._parser = HttpRequestParser(self)
        self._url = b""
        self._headers: dict[bytes, bytes] = {}
        # Those that have no answer yet. Only the first may have been started.
        self._requests: deque[Request] = deque()
        # The one whose body the parser is in.
        self._arriving: Request | None = None
        self._unparsed: bytes | memoryview = b""
        self._head_bytes = 0
        self._is_parsing = self._is_new = True
        self._has_ended = False
        # For the head of the next request.
        self._deadline = time.monotonic() + SLOW_CLIENT_SECONDS

    # What the parser calls. An error that these raise ends the parsing.

    def on_url(self, part: bytes) -> None:
        self._url += part
        if len(self._url) > _LONGEST_LINE:
            raise Refused(400, f"the URL is longer than {_LONGEST_LINE} bytes")

    def on_header(self, name: bytes, value: bytes) -> None:
        name, headers = name.lower(), self._headers
        if name in headers:
            if name == b"host":
                raise Refused(400, "there are two Host headers")
            value = headers[name] + b", " + value
        if len(name) + len(value) > _LONGEST_LINE:
            raise Refused(400, f"a header is longer than {_LONGEST_LINE} bytes")
        headers[name] = value

    def on_headers_complete(self) -> None:
        parser, headers = self._parser, self._headers
        request = Request(self, parser.get_method(), self._url, headers)
        self._url, self._headers, self._head_bytes = b"", {}, 0
        if len(headers) > _MOST_HEADERS:
            raise Refused(400, f"there are more than {_MOST_HEADERS} headers")
        is_usual = parser.get_http_version() == "1.1" and parser.should_keep_alive() and b"host" in headers
        if not (is_usual and _RARE_HEADERS.isdisjoint(headers)):
            self._check_unusual(request)
        self._arriving = request
        self._requests.append(request)

    def _check_unusual(self, request: Request) -> None:
        version, headers = self._parser.get_http_version(), request.headers
        if version not in ("1.0", "1.1"):
            raise Refused(400, "this server speaks HTTP/1.1")
        if version == "1.1" and b"host" not in headers:
            raise Refused(400, "there is no Host header")
        coding = headers.get(b"transfer-encoding")
        if coding is not None and (version, coding.strip().lower()) != ("1.1", b"chunked"):
            raise Refused(400, "the only Transfer-Encoding is chunked, in HTTP/1.1")
        if version == "1.1" and (expectation := headers.get(b"expect")):
            if expectation.strip().lower() != b"100-continue":
                raise Refused(417, "the only Expect is 100-continue")
            request.expects_continue = True
        if not self._parser.should_keep_alive():
            request.persistence = _CLOSE
        elif version == "1.0":
            request.persistence = b"connection: keep-alive\r\n"

    def on_body(self, part: bytes) -> None:
        request, self._head_bytes = self._arriving, 0
        assert request
        request.body += part

    def on_message_complete(self) -> None:
        assert self._arriving
        self._arriving.is_whole = True
        # Trailers end here, or they would become headers of the next request.
        self._arriving, self._headers, self._head_bytes = None, {}, 0

    # From the socket to the parser.

    def data_received(self, data: bytes) -> None:
        if self._requests or self._unparsed or len(data) > _SLICE_BYTES:
            self._unparsed = memoryview(bytes(self._unparsed) + data)
        else:
            self._parse(data)
        self.advance()

    def _parse(self, data: bytes | memoryview) -> None:
        self._head_bytes += len(data)
        try:
            self._parser.feed_data(data)
        except HttpParserUpgrade as upgrade:
            self._upgrade(bytes(data[upgrade.args[0] :]))
        except HttpParserError as error:
            cause = error.__context__
            self._stop_parsing(cause if isinstance(cause, Refused) else Refused(400, f"malformed HTTP: {error}"))
        else:
            if self._head_bytes > _MOST_HEAD_BYTES:
                self._stop_parsing(Refused(400, "the headers are too large"))
            elif self._arriving and type(self._arriving.body) is bytes:
                self._arriving.body = bytearray(self._arriving.body)  # which grows without copying

    def _upgrade(self, rest: bytes) -> None:
        """The parser takes all that follows a head with `Upgrade` for another protocol, even that request's body."""
        request = self._requests[-1]
        headers = request.headers
        has_body = request.declared_length or b"transfer-encoding" in headers
        if request.method == b"CONNECT":
            request.problem = Refused(400, "this server is not a proxy")
        elif has_body or headers[b"upgrade"].strip().lower() != b"websocket":
            # Such as an offer of HTTP/2. It is declined by parsing the request again without it.
            self._requests.pop()
            lines = [b"%b %b HTTP/%b" % (request.method, request.url, self._parser.get_http_version().encode())]
            lines += [b"%b: %b" % header for header in headers.items() if header[0] != b"upgrade"]
            self._parser = HttpRequestParser(self)
            self._unparsed = memoryview(b"\r\n".join([*lines, b"", rest]) + self._unparsed)
            return
        request.is_upgrade, request.persistence = True, _CLOSE
        self._is_parsing, self._unparsed = False, rest + self._unparsed

    def _stop_parsing(self, problem: Refused) -> None:
        """The problem is answered in its turn, and then the connection closes."""
        self._is_parsing = False
        if (request := self._arriving) is None or request.is_answered:
            self._requests.append(request := Request(self, b"", b"", {}))
        request.problem, request.persistence = problem, _CLOSE

    def _wants_more(self) -> bool:
        if not self._requests:
            return self._is_parsing
        first = self._requests[0]
        return self._is_parsing and not first.is_whole and bool(first.reader or len(first.body) <= PREVIEW_BYTES)

    def advance(self) -> None:
        while self._unparsed and self._wants_more():
            part, self._unparsed = self._unparsed[:_SLICE_BYTES], self._unparsed[_SLICE_BYTES:] or b""
            self._parse(part)
        if self._unparsed or not self.is_reading:
            self.set_reading(not self._unparsed)
        if self._requests:
            request = self._requests[0]
            if request.is_started:
                request.deliver()
            elif self.is_writing:
                request.is_started = True
                self._handle(request)

    def eof_received(self) -> bool:
        """A client that has closed its half still gets its answers."""
        self._has_ended = True
        self._break_off()
        return bool(self._requests) and self.transport.can_write_eof()

    def hang_up_if_gone(self) -> bool:
        """For a client that closes its half only when it gives up. Whether it has; it then gets no answer."""
        if self._has_ended:
            self.transport.abort()
        return self.transport.is_closing()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._break_off()
        self._forget_requests()

    def _break_off(self) -> None:
        if (request := self._arriving) and not (request.is_answered or request.problem):
            self._stop_parsing(Refused(400, "the body is incomplete"))
            request.deliver()

    def _forget_requests(self) -> None:
        self._requests.clear()
        self._is_parsing, self._arriving, self._unparsed = False, None, b""

    # What routes call.

    def invite_body(self, request: Request) -> None:
        if request.expects_continue and not self.transport.is_closing():
            request.expects_continue = False
            self.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        if self._unparsed:
            self.loop.call_soon(self.advance)

    def respond(self, request: Request, status: int, body: bytes, headers: bytes) -> None:
        """`headers` are whole lines."""
        requests, transport = self._requests, self.transport
        if request.is_answered or transport.is_closing():
            return
        request.is_answered, self._is_new = True, False
        requests.popleft()
        persistence = request.persistence
        is_last = (self.clients.is_draining or self._has_ended) and not requests
        if is_last or status in _CLOSING_STATUSES or not (request.is_whole or _can_skip_body(request)):
            persistence = _CLOSE
        transport.write(
            b"%b%b%b%bcontent-length: %d\r\n\r\n%b"
            % (
                _STATUS_LINES[status],
                self.clients.date_header,
                headers,
                persistence,
                len(body),
                b"" if request.method == b"HEAD" or status == 304 else body,
            )
        )
        self._deadline = time.monotonic() + _KEEPALIVE_SECONDS
        if persistence is _CLOSE:
            has_more = requests or self._unparsed or not request.is_whole
            self._forget_requests()
            self.close_gently() if has_more and not self._has_ended else transport.close()
        elif requests or self._unparsed:
            # In the next turn, so that neither the stack nor one client's share of a turn grows.
            self.loop.call_soon(self.advance)

    def switch(self, response: bytes, successor: Client) -> None:
        """Accepts the upgrade that the current request asks for."""
        early = bytes(self._unparsed)
        self._requests[0].is_answered = True
        self._forget_requests()
        self.transport.write(response)
        self.hand_over(successor)
        if self._has_ended:
            self.transport.close()
        elif early:
            successor.data_received(early)

    def sweep(self, now: float) -> None:
        if stalled := self.seconds_stalled(now):
            if stalled > _KEEPALIVE_SECONDS:
                self.transport.abort()
        elif self._requests:
            self._requests[0].sweep(now)
        elif now > self._deadline:
            self.transport.close()
        elif self._url or self._arriving:
            self._deadline = min(self._deadline, now + SLOW_CLIENT_SECONDS)

    def drain(self) -> None:
        if self._is_new or self._url or self._unparsed:  # a request is likely on its way
            self._deadline = min(self._deadline, time.monotonic() + LINGER_SECONDS)
        elif not self._requests:
            self.transport.close()


def _can_skip_body(request: Request) -> bool:
    """Whether the rest of a body that nobody wants is sure to come, and short enough to wait for."""
    return not request.expects_continue and 0 < request.declared_length <= PREVIEW_BYTES
