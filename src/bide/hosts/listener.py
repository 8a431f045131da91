"""The hook that a host's plugin runs to get a conversation's wakes. docs/plugins.md describes its protocol."""

from __future__ import annotations

import json
import os
import sys
import threading
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from bide.hosts.base import Connect, Json


def listen(connect: Connect, request: Json) -> int:
    """Prints a wake as a line of JSON. The plugin answers with a line once it is in, or closes stdin to give up."""
    conversation, presence = connect(request["id"]), request["presence"]
    if request.get("left"):
        conversation.left(presence["pid"])
        return 0
    conversation.present(presence["pid"], presence["attended"], presence.get("mode", ""))
    if not request["listen"]:
        return 0
    answer = threading.Thread(target=lambda: sys.stdin.readline() or os._exit(0), daemon=True)
    answer.start()
    print(json.dumps(conversation.listen()), flush=True)
    answer.join()
    conversation.delivered()
    return 0
