"""Which answers a session id stands for. The sessions log tells every replica."""

from dataclasses import dataclass

from turnout.domain.errors import Refused
from turnout.domain.events import RequestEvent, ResponseEvent, Task
from turnout.domain.ids import Keyring, trace_parts
from turnout.domain.times import HOUR_MS
from turnout.feedback.episode import tells_of_its_model
from turnout.pipeline.transport import Transport
from turnout.state.shared import STAY_MS, STAY_REFRESH_MS
from turnout_gateway.runtime.clock import GatewayClock
from turnout_gateway.runtime.config import ConfigInForce


@dataclass(frozen=True)
class Tasks:
    config: ConfigInForce
    clock: GatewayClock
    keyring: Keyring
    transport: Transport

    def note(self, session_id: str, request: RequestEvent, response: ResponseEvent) -> None:
        """As a request ends. It writes when an episode is new, and otherwise every few minutes."""
        shared, now_ms = self.transport.shared, self.clock.now_ms()
        name = self._name(request.key_name, session_id)
        known = shared.task(name, now_ms)
        answers = self._open_answers(known, now_ms)
        teaches = request.arm not in ("named", "pinned") and response.status == "ok"
        episode = request.episode if teaches and tells_of_its_model(response) else ""
        if known and now_ms - known.time_ms < STAY_REFRESH_MS and answers and episode in ("", *answers):
            return
        if episode or not answers:
            answers.setdefault(episode, request.id)
        self.transport.emit(shared.remember_task(Task(session=name, time_ms=now_ms, answers=answers)))

    def trace_ids(self, key_name: str, session_id: str) -> list[str]:
        """One answer of each of the session's episodes, or else any of its answers. Raises `Refused`."""
        now_ms = self.clock.now_ms()
        answers = self._open_answers(
            self.transport.shared.task(self._name(key_name, session_id), now_ms), now_ms
        )
        if not answers:
            message = (
                "session_id is unknown: no request that this API key sent with that X-Session-ID has ended "
                f"in the last {STAY_MS // HOUR_MS} hours and within the join window"
            )
            raise Refused(message, code="session_not_found", field="session_id", status=404)
        return [trace_id for episode, trace_id in answers.items() if episode] or [answers[""]]

    def _name(self, key_name: str, session_id: str) -> str:
        return self.keyring.digest(key_name, "task", session_id)

    def _open_answers(self, task: Task | None, now_ms: int) -> dict[str, str]:
        oldest_ms = now_ms - self.config.current.settings.feedback.join_window_sec * 1000
        answers = task.answers.items() if task else ()
        return {episode: each for episode, each in answers if trace_parts(each).time_ms >= oldest_ms}
