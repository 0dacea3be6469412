"""A real Gitea on loopback, with one user. `make services` installs it."""

import getpass
import socket
import subprocess
from contextlib import suppress
from pathlib import Path

import httpx

from tests.support.home import eventually
from tests.support.specs import installed

_PREFIX = Path(__file__).parents[2] / ".venv-gitea"
_SETTINGS = """\
RUN_USER = {account}
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = MEMORY
[security]
INSTALL_LOCK = true
[picture]
DISABLE_GRAVATAR = true
[cron.update_checker]
ENABLED = false
"""


class Gitea:
    """`with Gitea(folder) as gitea`. `api` is a client of `base_url`, signed in as `user`."""

    user = "ana"

    def __init__(self, folder):
        program = installed(_PREFIX / "bin/gitea")
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        self.host = f"127.0.0.1:{port}"
        self.url = f"http://{self.host}"
        self.base_url = f"{self.url}/api/v1"
        self._folder = folder
        settings = folder / "app.ini"
        settings.write_text(_SETTINGS.format(account=getpass.getuser(), port=port))
        self._command = [program, "--work-path", folder, "--config", settings]
        path = f"{program.parent}:/usr/bin:/bin"
        self._environment = {"HOME": str(folder), "USER": getpass.getuser(), "PATH": path}

    def _run(self, words):
        command = [*self._command, *words.split()]
        done = subprocess.run(command, env=self._environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def _is_up(self):
        assert self._process.poll() is None, (self._folder / "output").read_text()
        with suppress(httpx.TransportError):
            return self.api.get("/version").is_success

    def __enter__(self):
        self._run("migrate")
        made = self._run(
            f"admin user create --admin --username {self.user} --email ana@example.com "
            "--random-password --must-change-password=false --access-token "
            "--access-token-scopes all"
        )
        self.token = next(word for word in made.split() if len(word) == 40)
        self.api = httpx.Client(
            base_url=self.base_url,
            headers={"Authorization": f"token {self.token}"},
            timeout=60,
            trust_env=False,
        )
        with (self._folder / "output").open("w") as output:
            self._process = subprocess.Popen(
                [*self._command, "web"], env=self._environment, stdout=output, stderr=output
            )
        try:
            eventually(self._is_up)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception):
        self.api.close()
        self._process.kill()
        self._process.wait()
