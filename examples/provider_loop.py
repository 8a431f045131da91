"""A bare loop on Anthropic's API that exits when its model parks, and goes on in a new process.

python provider_loop.py chat.json "Run the tests, and tell me how they went."   # exits at the park
python provider_loop.py chat.json                                               # waits for the wake, and goes on
"""

import json
import sys
from pathlib import Path

import anthropic

import bide

state = Path(sys.argv[1]).resolve()
client = bide.Client(owner=f"example:{state}")
messages = json.loads(state.read_text()) if state.exists() else []


def add(role, content):
    messages.append({"role": role, "content": content})
    state.write_text(json.dumps(messages))


if len(sys.argv) > 2:
    add("user", sys.argv[2])
else:
    wake = next(client.wakes())
    add("user", [{"type": "text", "text": f"An automatic event, not from the user:\n{wake['text']}"}])
    client.ack(wake["id"])  # only now that it is saved

with anthropic.Anthropic() as api:
    parked = False
    while not parked:
        reply = api.messages.create(
            model="claude-sonnet-5-5", max_tokens=4096, messages=messages, tools=client.definitions("anthropic")
        )
        add("assistant", [block.model_dump(exclude_none=True) for block in reply.content])
        results = []
        for block in reply.content:
            if block.type == "text":
                print(block.text)
            elif block.type == "tool_use":
                text = "Not run, because it came after a park. Call it again if you still want it."
                if not parked:
                    result = client.tool(block.name, block.input)
                    parked = result["details"]["status"] == "parked"
                    text = "Parked. The result follows." if parked else result["content"][0]["text"]
                results.append({"type": "tool_result", "tool_use_id": block.id, "content": text})
        if not results:
            break
        add("user", results)

if parked:
    print("Parked. Run this again with no task to go on.")
