"""How long 500 API operations take to load, and how much of a prompt they take."""

import json
import statistics
import sys
import time
from dataclasses import asdict
from pathlib import Path

import yaml

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from axl.agents.tools.catalogs.loading import read_catalog, tools_of
from axl.agents.tools.tool_search import arranged
from support.api import openapi

OPERATIONS = 500
REPEATS = 5


def own_format():
    parameters = {f"field{n}": {"type": "string", "description": f"Field {n} of it."} for n in range(4)}
    operations = [
        {"noun": f"kind{n}", "verb": "update", "method": "PUT", "path": f"/kind{n}/{{id}}"}
        | {"description": f"Update a kind{n}.", "parameters": parameters}
        for n in range(OPERATIONS)
    ]
    return {"base_url": "http://127.0.0.1:9", "operations": operations}


def characters(specs):
    return len(json.dumps([asdict(spec) for spec in specs]))


for title, document in (("OpenAPI", openapi(OPERATIONS)), ("catalog", own_format())):
    as_json = json.dumps(document, indent=2)
    # Through JSON, or YAML would write shared parts once, as anchors.
    for ending, text in (("json", as_json), ("yaml", yaml.safe_dump(json.loads(as_json)))):
        times = []
        for repeat in range(REPEATS):
            started = time.perf_counter()
            # A new name each time, or it would come from the cache.
            tools = tools_of(read_catalog(Path(f"big{repeat}.{ending}"), text.encode()), {})
            _, shown = arranged({tool.spec.name: tool for tool in tools})
            times.append(time.perf_counter() - started)
        print(
            f"{title} as {ending}: {len(tools)} operations in {statistics.median(times):.3f} s; "
            f"{characters(shown):,} characters of prompt, not {characters(tool.spec for tool in tools):,}"
        )
