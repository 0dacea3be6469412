"""Packages for tests: one real lock that all of them share, and an index of made-up wheels."""

import zipfile
from dataclasses import replace

from anyruntime.drivers import starts
from anyruntime.drivers.program.runner import Runner
from anyruntime.model.front_end import FrontEnd

# Pass the whole of one of these as `packages=`. A lock is resolved once and a release is compiled
# once, for the life of the test cache. Only SDKS needs the interpreter for compiled packages.
PURE = [
    *("aiohttp", "beautifulsoup4", "httpx", "jinja2", "PyGithub", "python-dateutil"),
    *("python-dotenv", "PyYAML", "requests", "slack_sdk"),
]
SDKS = [*PURE, "anthropic", "openai", "openai-agents", "pydantic-ai-slim[anthropic,openai]"]


def script_block(*requirements):
    listed = ", ".join(f'"{requirement}"' for requirement in requirements)
    return f"# /// script\n# dependencies = [{listed}]\n# ///\n"


def replay_elsewhere(home, other_cache, run="last"):
    """Replay on an interpreter, and on bytecode, that were built apart from the run's own.

    `other_cache` is the fixture. Filling it takes minutes, so mark the test `long`.
    """
    plan = starts.replay(home.store, home.find(run))
    return Runner(replace(home.places, cache=other_cache), plan, FrontEnd()).execute()


class Wheelhouse:
    """A folder of wheels, for uv or pip to be pointed at."""

    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()

    def add(self, name, version, files, *, requires=(), entry_points=""):
        info = f"{name}-{version}.dist-info"
        metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        files = {
            **files,
            f"{info}/METADATA": metadata + "".join(f"Requires-Dist: {r}\n" for r in requires),
            f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            f"{info}/entry_points.txt": entry_points,
        }
        files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
        path = self.folder / f"{name}-{version}-py3-none-any.whl"
        with zipfile.ZipFile(path, "w") as wheel:
            for member, content in files.items():
                wheel.writestr(member, content)
        return path
