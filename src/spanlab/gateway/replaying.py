"""Answers from a recording, with no upstream."""

from collections.abc import Callable
from contextlib import suppress

from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from spanlab.gateway.incoming import Incoming, TooLarge, send_answer
from spanlab.recordings import Divergence, Player
from spanlab.wire import Answer, decoded, parse_json, read_request


class Replay:
    """An ASGI application that serves one run after another. `say` is told of each divergence as it happens."""

    def __init__(self, new_player: Callable[[], Player], say: Callable[[str], None]) -> None:
        self._new_player, self._say = new_player, say
        self._player = new_player()
        self._divergence: Divergence | None = None
        self.answered = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        incoming = Incoming(scope, receive)
        try:
            answer = self._answer(incoming, await incoming.body())
        except TooLarge as refusal:
            answer = incoming.error(413, str(refusal))
        except Divergence as divergence:
            self._divergence = self._divergence or divergence
            self._say(str(divergence))
            answer = incoming.error(400, f"The request left the recording. {divergence}")
        except ClientDisconnect:
            return
        await send_answer(send, answer)

    def finish(self) -> None:
        """Raises the first Divergence of any run, or one for a step that the last run never reached."""
        if self._divergence is not None:
            raise self._divergence
        self._player.finish()

    def _answer(self, incoming: Incoming, body: bytes) -> Answer:
        if incoming.method != "POST":
            return incoming.error(404, "The spanlab gateway is replaying a recording, and answers only model calls.")
        if incoming.api is None or incoming.api == "embeddings":
            raise self._player.diverge(f"The run called {incoming.path}, which a recording cannot answer.")
        request = read_request(parse_json(decoded(body, incoming.headers.get("content-encoding"))))
        answer = None
        if self._player.finished or self._player.divergence is not None:
            # The program may have been started again.
            with suppress(Divergence):
                answer = (again := self._new_player()).model_call(incoming.api, request)
                self._player = again
        answer = answer or self._player.model_call(incoming.api, request)
        self.answered += 1
        return answer
