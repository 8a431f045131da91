"""A LangGraph graph that exits while its command runs, and goes on in a new process.

python langgraph_graph.py graph.db "make test"   # starts the command, parks on it, and exits
python langgraph_graph.py graph.db               # waits for the wake, and goes on
"""

import sys
from pathlib import Path
from typing import TypedDict

from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt

import bide

database = Path(sys.argv[1]).resolve()
client = bide.Client(owner=f"example:{database}")


class State(TypedDict):
    command: str
    result: str


def run_command(state, config):
    # LangGraph runs this from the top again when it resumes. With a key, bide then finds what the first run made.
    key = config["metadata"]["langgraph_checkpoint_ns"]  # names this one step of this one run
    session = client.exec(state["command"], background=True, key=key)
    park = client.park("for_process", session_id=session["sessionId"], key=key)
    return {"result": interrupt(park["token"])}


def report(state):
    print(state["result"])


def wake_of(token):
    return next(wake for wake in client.wakes() if wake.get("token") == token)


builder = StateGraph(State).add_sequence([run_command, report]).add_edge(START, "run_command")
with SqliteSaver.from_conn_string(str(database)) as saver:
    graph, thread = builder.compile(checkpointer=saver), {"configurable": {"thread_id": "main"}}
    if len(sys.argv) > 2:
        graph.invoke({"command": sys.argv[2]}, thread)
        print("Parked. Run this again with no command to go on.")
    elif waiting := graph.get_state(thread).interrupts:
        wake = wake_of(waiting[0].value)
        graph.invoke(Command(resume=wake["text"]), thread)
        client.ack(wake["id"])  # only now, so that a run that fails can be tried again
    else:
        sys.exit("Nothing is parked. Give a command to run.")
