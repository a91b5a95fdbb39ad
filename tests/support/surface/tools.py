"""The tools that models are offered."""

from axl.agents.tools.arguments import schema_of
from axl.agents.tools.registry import TOOLS, delegation_tools
from axl.agents.tools.tool_search import Relay, SearchArguments


def schemas():
    tools = (*TOOLS.values(), *delegation_tools(cluster=True).values(), Relay())
    return {tool.spec.name: tool.spec.parameters for tool in tools} | {
        "tool_search": schema_of(SearchArguments)
    }
