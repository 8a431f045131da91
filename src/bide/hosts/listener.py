"""The hook that a host's plugin runs to get a conversation's wakes."""

import json
import os
import sys
import threading
from collections.abc import Callable

from bide.hosts.base import HookLink


def listen(link: Callable[[str], HookLink]) -> int:
    """Prints a wake as a line of JSON. The plugin answers with a line once it is in, or closes stdin to give up."""
    event = json.loads(sys.stdin.readline())
    conversation = link(event["id"])
    conversation.present(**event["presence"])
    if not event["listen"]:
        return 0
    answer = threading.Thread(target=lambda: sys.stdin.readline() or os._exit(0), daemon=True)
    answer.start()
    print(json.dumps(conversation.listen()), flush=True)
    answer.join()
    conversation.delivered()
    return 0
