"""A LangGraph agent that triages alerts, before and after a framework upgrade. run.sh tells the story.

The upgrade is simulated: it turns on LangChain's to-do middleware, with an addition to the system prompt written for
this example. The model is scripted to follow its prompt, so after a short finding it ticks the list and signs off.
"""

from langchain.agents import create_agent
from langchain.agents.middleware import TodoListMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.utils.function_calling import convert_to_openai_tool

import aer

aer.instrument("langgraph")

PROMPT = "You triage security alerts. Check the host's logins, and say what you found."
ADDED = "Track your work with write_todos, and always mark every item completed before you stop."
FIX = "Your last message must be the finding itself, even if nothing was found."
LOGINS = {"web1": "root from 203.0.113.9 at 03:12", "db1": "", "db2": "deploy from 198.51.100.4 at 01:40", "mail1": ""}


def odd_logins(host: str) -> str:
    """Lists a host's logins from unknown addresses. In production this would reach a live system."""
    print(f"(the real tool ran for {host})")
    return LOGINS[host] or "none"


class ScriptedModel(BaseChatModel):
    _llm_type = "scripted"

    def bind_tools(self, tools, **options):
        return self.bind(tools=[convert_to_openai_tool(tool) for tool in tools])

    def _generate(self, messages, *args, **kwargs):
        return ChatResult(generations=[ChatGeneration(message=self._reply(messages))])

    def _reply(self, messages):
        system, host = messages[0].text, messages[1].text.split()[-1].strip("?")
        results = {message.name: message.text for message in messages if isinstance(message, ToolMessage)}
        if "odd_logins" not in results:
            return AIMessage("", tool_calls=[{"name": "odd_logins", "args": {"host": host}, "id": "look"}])
        if results["odd_logins"] != "none":
            return AIMessage(f"{host} was breached: {results['odd_logins']}. Isolate it and rotate its keys.")
        finding = f"{host} was not breached: every login in the last day came from a known address. Close the alert."
        if ADDED in system and "write_todos" not in results:
            todos = [{"content": "Check the logins", "status": "completed"}]
            return AIMessage(finding, tool_calls=[{"name": "write_todos", "args": {"todos": todos}, "id": "tick"}])
        return AIMessage("All tasks are complete." if "write_todos" in results and FIX not in system else finding)


def triage(request, release="current"):
    agent = create_agent(
        ScriptedModel(),
        [odd_logins],
        system_prompt=f"{PROMPT} {FIX}" if release == "fixed" else PROMPT,
        middleware=[] if release == "current" else [TodoListMiddleware(system_prompt=ADDED)],
        name="triage",
    )
    return agent.invoke({"messages": request})["messages"][-1].text


if __name__ == "__main__":
    for number, host in enumerate(LOGINS, 1):
        with aer.start_investigation(f"SEC-{number}", agent="triage", task=host, labels={"simulated": "true"}):
            print(triage(f"Has anyone broken into {host}?"))
