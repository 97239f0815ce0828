"""What to say about the libraries of a command that is no known client."""

import re
import shutil
from pathlib import Path

from cachewatch.launch.plan import LeaveAlone, Plan
from cachewatch.launch.unexported import Unexported
from cachewatch.launch.variables import OPENAI, goes_to_maker, is_on

VERTEX_SWITCHES = ("GOOGLE_GENAI_USE_VERTEXAI", "GOOGLE_GENAI_USE_ENTERPRISE")
CHANGED_BY_A_BASE_URL = {
    "agents": "openai-agents omits its cache key and stream usage (set prompt_cache_key and include_usage)",
    "langchain_openai": "ChatOpenAI omits stream usage (set stream_usage=True)",
}
"""By module. Neither has a variable that restores the default."""


def add_notices(plan: Plan, unexported: Unexported) -> None:
    for name in VERTEX_SWITCHES:
        if is_on(plan.environ.get(name)) or any(is_on(setting.value) for setting in unexported.named(name)):
            # A base URL for Vertex AI would also change the region and the paths that the SDK works out.
            plan.notices.append(str(LeaveAlone(f"{name} sends google-genai straight to Vertex AI")))
            break
    if goes_to_maker(plan, OPENAI) and not plan.environ.get(OPENAI.name):
        changes = [change for module, change in CHANGED_BY_A_BASE_URL.items() if _may_use(plan, module)]
        if changes:
            plan.changes.append(f"behind a base URL, {' and '.join(changes)}")


def _may_use(plan: Plan, module: str) -> bool:
    imports = re.compile(rf"\b(?:from|import)\s+{module}\b")
    if any(imports.search(script.text) for script in plan.invocation.scripts):
        return True
    environments = [Path(".venv")]
    if program := shutil.which(plan.command[0], path=plan.environ.get("PATH")):
        environments.append(Path(program).parent.parent)
    return any(any(folder.glob(f"lib/python*/site-packages/{module}")) for folder in environments)
