"""The one way to tell the person that they are needed, or that something has ended.

Each address that they have added is an owner with a route of its own, and a notification is a wake for each of
those. So it commits with its cause, is stored once, and is retried like any other.
"""

from collections import deque
from collections.abc import Callable, Mapping

from bide.core import wake_ids
from bide.core.cleaning import visible
from bide.core.clock import Clock
from bide.core.tasks import Tasks
from bide.core.wakes import ADDRESS_PREFIX, Wake
from bide.secrets.masking import Masker, scrubbed
from bide.store.store import Store
from bide.system import desktop as desktop_system

LONGEST = 2000  # bytes: half of what a push service carries, which leaves room for buttons


class Notifier:
    def __init__(self, store: Store, clock: Clock, post: Callable[[Wake], None]) -> None:
        self._store = store
        self._clock = clock
        self._post = post
        self._shown: deque[str] = deque(maxlen=1000)
        self._tasks = Tasks()

    def tell(
        self,
        cause: str,
        text: str,
        *,
        env: Mapping[str, str] | None = None,
        desktop: Mapping[str, str] | None = None,
        outcome: str = "needed",
        approval: str | None = None,
    ) -> None:
        """Call this inside the transaction that records the cause, if there is one.

        `cause` is an id, such as a wake's. Telling of the same cause again does nothing.
        `text` has a short first line, which is the title. It should end with what to do.
        `env` has the secrets to mask, besides those that give themselves away.
        `desktop` is an environment of the person's, if the notification is to be shown there too.
        """
        text = _shortened(visible(scrubbed(Masker.of(env or {}).text(text))))
        now = self._clock.now()
        with self._store.transaction():
            for owner in self._store.wakes.route_owners(ADDRESS_PREFIX):
                wake_id = wake_ids.notification(cause, owner)
                self._post(
                    Wake(id=wake_id, owner=owner, kind="job", outcome=outcome, text=text, at=now, approval=approval)
                )
            if desktop is not None:
                self._store.after_commit(lambda: self._show(cause, text, desktop))

    def _show(self, cause: str, text: str, env: Mapping[str, str]) -> None:
        if cause not in self._shown:
            self._shown.append(cause)
            self._tasks.spawn(desktop_system.notify(text, desktop_system.desktop_env(env)))


def _shortened(text: str) -> str:
    """The end is kept too, since it says what to do."""
    data = text.encode(errors="replace")
    if len(data) <= LONGEST:
        return data.decode()
    head, tail = data[: LONGEST * 3 // 5], data[-LONGEST // 3 :]
    return f"{head.decode(errors='ignore')}\n[… cut short …]\n{tail.decode(errors='ignore')}"
