"""Plays runs through a LangGraph agent with the SQLite checkpointer: `LOTS default|delta|promptless`.

The graph is the usual loop of a model node and a tools node over a list of messages, with a thread for each run and an
invocation for each turn of the user. Prints each thread's stored bytes, and the messages that the checkpointer gives
back.
"""

import json
import sqlite3
import sys
from contextlib import closing
from pathlib import Path
from typing import Annotated, TypedDict

import zstandard
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.graph.message import _messages_delta_reducer

_BYTES = """
SELECT thread_id, sum(size) FROM (
    SELECT thread_id, length(checkpoint) + length(metadata) AS size FROM checkpoints
    UNION ALL SELECT thread_id, length(value) FROM writes
) GROUP BY 1
"""


class DeltaState(TypedDict):
    messages: Annotated[list, DeltaChannel(_messages_delta_reducer)]


class Script:
    """Stands in for the model and the tools. Messages carry no metadata or usage, which real ones would add."""

    def __init__(self) -> None:
        self.to_come: list[dict] = []
        self._calls: list[dict] = []

    def model(self, _):
        step = self.to_come.pop(0)
        self._calls = step.get("tool_calls", [])
        asked = [
            {"name": call["tool"], "args": self._arguments(call.get("input", {})), "id": f"call_{number}"}
            for number, call in enumerate(self._calls)
        ]
        return {"messages": [AIMessage(step.get("agent_message", ""), tool_calls=asked)]}

    def tools(self, _):
        results = [call.get("output", call.get("error", "")) for call in self._calls]
        return {"messages": [ToolMessage(text, tool_call_id=f"call_{number}") for number, text in enumerate(results)]}

    def after_model(self, _) -> str:
        return "tools" if self._calls else END

    def after_tools(self, _) -> str:
        return "model" if self.to_come and "user_message" not in self.to_come[0] else END

    @staticmethod
    def _arguments(given: object) -> dict:
        return given if isinstance(given, dict) else {"input": given}


def main(runs: list[dict], variant: str) -> None:
    script, builder = Script(), StateGraph(DeltaState if variant == "delta" else MessagesState)
    builder.add_node("model", script.model).add_node("tools", script.tools).add_edge(START, "model")
    builder.add_conditional_edges("model", script.after_model).add_conditional_edges("tools", script.after_tools)
    with closing(sqlite3.connect("checkpoints.db", check_same_thread=False)) as database:
        graph, held = builder.compile(SqliteSaver(database)), {}
        for run in runs:
            thread = {"configurable": {"thread_id": run["id"]}, "recursion_limit": 1_000}
            script.to_come = list(run["steps"])
            opening = [] if variant == "promptless" else [SystemMessage(run["start"]["system_prompt"])]
            while script.to_come:
                said = [HumanMessage(script.to_come[0]["user_message"])] if "user_message" in script.to_come[0] else []
                graph.invoke({"messages": opening + said}, thread)
                opening = []
            messages = graph.get_state(thread).values["messages"]
            held[run["id"]] = [[each.type, each.content, getattr(each, "tool_calls", [])] for each in messages]
        sizes = dict(database.execute(_BYTES))
    squeezed = zstandard.compress(Path("checkpoints.db").read_bytes(), 3)
    print(json.dumps({"bytes": sizes, "under_zstd": len(squeezed), "held": held}))


if __name__ == "__main__":
    main(json.loads(Path(sys.argv[1]).read_text())[0], sys.argv[2])
