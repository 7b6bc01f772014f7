"""Where contestants run: each peer in a virtual environment of its own, and all with telemetry off."""

import os
import subprocess
import sys
from pathlib import Path

from benchmarks.report import progress

_REQUIREMENTS = Path(__file__).parent / "peers"
PEERS = sorted(path.stem for path in _REQUIREMENTS.glob("*.txt"))

_NOT_INHERITED = ("PLANACT_", "OPENAI_", "AZURE_", "LANGCHAIN_", "LANGSMITH_", "LOGFIRE_", "OTEL_", "CREWAI_")
_NOT_INHERITED += ("PYTHONDONTWRITEBYTECODE",)  # or a checkout would be compiled at every start
_QUIET = {
    "OTEL_SDK_DISABLED": "true",
    "ENABLE_INSTRUMENTATION": "false",
    "AGENT_FRAMEWORK_USER_AGENT_DISABLED": "true",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LANGSMITH_TRACING": "false",
    "PYDANTIC_AI_NO_BANNER": "1",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_DISABLE_TRACKING": "true",
    "CREWAI_DISABLE_VERSION_CHECK": "true",
    "CREWAI_TRACING_ENABLED": "false",
    "ANONYMIZED_TELEMETRY": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}


class NotInstalled(Exception):
    pass


def cache_folder():
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "planact")
    return Path(os.environ.get("PLANACT_CACHE") or default).absolute()


def variables(scratch):
    """No key, endpoint or proxy of the developer's reaches a contestant, and what it stores lands in `scratch`."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(_NOT_INHERITED) and not name.upper().endswith("_PROXY")
    }
    return inherited | _QUIET | {"XDG_DATA_HOME": str(scratch), "PYTHONHASHSEED": "0"}


def python_of(peer):
    """Installs the peer if its pins have changed since the last time."""
    folder, pins = cache_folder() / "peers" / peer, _REQUIREMENTS / f"{peer}.txt"
    python, installed = folder / ("Scripts" if os.name == "nt" else "bin") / "python", folder / "installed.txt"
    wanted = f"{sys.version}\n{pins.read_text()}"
    if not installed.exists() or installed.read_text() != wanted:
        progress(f"installing {peer} into {folder}")
        for command in ([sys.executable, "-m", "venv", folder], [python, "-m", "pip", "install", "-q", "-r", pins]):
            if (done := subprocess.run(command, capture_output=True, text=True)).returncode:
                raise NotInstalled((done.stderr.strip() or "no message").splitlines()[-1])
        installed.write_text(wanted)
    return python
