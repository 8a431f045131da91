"""A pydantic-ai agent that exits when it parks, and goes on in a new process. BIDE_MODEL names the model.

python pydantic_agent.py chat.json "Run the tests, and tell me how they went."   # exits at the park
python pydantic_agent.py chat.json                                               # waits for the wake, and goes on
"""

import asyncio
import json
import os
import sys
from pathlib import Path

from pydantic_ai import Agent, CallDeferred, DeferredToolRequests, DeferredToolResults, Tool
from pydantic_ai.messages import ModelMessagesTypeAdapter

import bide


def as_tool(client, definition, parks):
    async def run(context, **args):
        if parks:  # pydantic-ai would otherwise run the calls after a deferred one at once
            return "Not run, because it came after a park. Call it again if you still want it."
        result = await client.tool(definition["name"], args)
        if result["details"]["status"] == "parked":
            parks[result["details"]["token"]] = context.tool_call_id
            raise CallDeferred
        return result["content"][0]["text"]

    name, description, schema = definition["name"], definition["description"], definition["input_schema"]
    return Tool.from_schema(run, name, description, schema, takes_ctx=True, sequential=True)


async def main(state, task=None):
    async with bide.AsyncClient(owner=f"example:{state}") as client:
        parks, history, results, wake = {}, None, None, None
        if not task:
            saved = json.loads(state.read_text())
            history = ModelMessagesTypeAdapter.validate_python(saved["messages"])
            async for wake in client.wakes():
                if wake.get("token") in saved["parks"]:
                    results = DeferredToolResults(calls={saved["parks"][wake["token"]]: wake["text"]})
                    break
        tools = [as_tool(client, definition, parks) for definition in await client.definitions("anthropic")]
        agent = Agent(os.environ["BIDE_MODEL"], tools=tools, output_type=[str, DeferredToolRequests])
        run = await agent.run(task, message_history=history, deferred_tool_results=results)
        state.write_text(json.dumps({"parks": parks, "messages": json.loads(run.all_messages_json())}))
        if wake:
            await client.ack(wake["id"])  # only now, so that a run that fails can be tried again
        print("Parked. Run this again with no task to go on." if parks else run.output)


asyncio.run(main(Path(sys.argv[1]).resolve(), *sys.argv[2:]))
