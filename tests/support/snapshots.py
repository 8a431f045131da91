"""Sample ChatCLI snapshots (model-written), and ways to vary them."""

import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

from bide.chatcli.snapshot import from_document, parse

FOLDER = Path(__file__).parent.parent / "fixtures" / "chatcli"
TIMER = "5c1e9a70b4d24f6e8a3b0c7d91e2f458"  # a delay, with native calls, one of them held back
POLL = "d80f36b2a97c41e5b6f4128e0ca35d79"  # a URL with a bearer header, with calls as text, and a note
BEARER = "EXAMPLE-NOT-A-SECRET"


def sample(name, **changes):
    """A `park` among the changes is merged into the sample's."""
    document = json.loads((FOLDER / f"{name}.json").read_bytes())
    return document | changes | {"park": document["park"] | changes.get("park", {})}


def from_now(**length):
    return (datetime.now(UTC) + timedelta(**length)).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def save(folder, document):
    folder.mkdir(exist_ok=True)
    path = folder / f"{document['token']}.json"
    path.write_text(json.dumps(document))
    return path


def read(data):
    return from_document(*parse(data))
