"""Setting the demo up: its service, and a throwaway workspace and config."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from anyconsole.demo.service import Service
from anyruntime.client import Client
from anyruntime.client.starts import Start

_HERE = Path(__file__).parent

_CONFIG = """
[tools.tracker]
base_url = "{url}/tracker"

[tools.gmail]
base_url = "{url}/gmail/v1"
credential = "connector.oauth.demo-mail"

[oauth.demo-mail]
authorize_url = "{url}/authorize"
token_url = "{url}/token"
client_id = "demo"
default_scopes = ["mail.send"]
hosts = ["{host}"]
"""
# The consent card is question enough.
_POLICY = '[[rule]]\naction = "oauth.connect"\ndecision = "allow"\n'
_NOTES = "# Triage\n\n## This week\nNothing yet.\n\n## Last week\n- 29 (bug): Undo skips a step\n"


@contextmanager
def staged(client: Client, service: Service, *, with_consent: bool) -> Iterator[Start]:
    with tempfile.TemporaryDirectory(prefix="demo-") as folder:
        config, workspace = Path(folder).resolve() / "config", Path(folder).resolve() / "widgets"
        (config / "tools").mkdir(parents=True)
        workspace.mkdir()
        shutil.copy(_HERE / "tracker.toml", config / "tools")
        (config / "config.toml").write_text(_CONFIG.format(url=service.url, host=service.host))
        (config / "policy.toml").write_text(_POLICY)
        (workspace / "TRIAGE.md").write_text(_NOTES)
        yield client.starts.fresh(
            str(_HERE / "triage.py"),
            args={"tracker": f"{service.url}/tracker", "mail": with_consent},
            title="Demo: triage acme/widgets",
            workspace=str(workspace),
            shell=True,
            demo=True,
            config_folder=str(config),
        )
