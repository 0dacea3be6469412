"""What the tests of secrets share: a stand-in console, a scripted provider, the canary scan."""

import base64
from urllib.parse import parse_qsl, quote, urlsplit

from anyruntime.auth.accounts import Accounts
from anyruntime.config import load_config
from anyruntime.drivers.program.runner import Runner
from anyruntime.model.front_end import FrontEnd
from anyruntime.model.holds import PROMPTS
from anyruntime.store.database import Store
from tests.support import control


class Console(FrontEnd):
    """Approves every write, and hands each prompt to `answer(prompt)`."""

    takes_secrets = True

    def __init__(self, home, answer):
        super().__init__("wait")
        self.home, self.answer = home, answer
        self.asked, self.notices = [], []
        self.notice = self.notices.append

    def held(self, hold):
        self.asked.append(hold)
        if hold.question.reason in PROMPTS:
            self.answer(self.prompts[hold.id])
        else:
            self.decide(control.approve)

    def decide(self, how, *more):
        with Store(self.home.places) as store:
            how(store, self.asked[-1], *more)

    @property
    def reasons(self):
        return [hold.question.reason for hold in self.asked]

    def execute(self, plan):
        self.runner = Runner(self.home.places, plan, self)
        return self.runner.execute()

    def run(self, source, **settings):
        return self.execute(self.home.plan(source, **settings))

    def value(self, source, **settings):
        result = self.run(source, **settings)
        assert result.status == "ok", result.error
        return result.value


def attempt(*expressions):
    """A program that gives the value of each expression, or the type of its error."""
    return f"""
def attempt(work):
    try:
        return work()
    except EffectError as error:
        return error.type

def main(args):
    return [{", ".join(f"attempt(lambda: {each})" for each in expressions)}]
"""


def fetch(url, ref, verb="get", **more):
    return f"http.{verb}({url!r}, credential={ {'ref': ref, 'prefix': 'Bearer ', **more}!r})"


def accounts_of(home):
    return Accounts(home.places, load_config(home.places))


def query_of(url):
    return dict(parse_qsl(urlsplit(url).query))


def redirect_for(url, **answer):
    asked = query_of(url)
    fields = {"code": "code-canary", "state": asked["state"], **answer}
    return asked["redirect_uri"] + "?" + "&".join(f"{k}={v}" for k, v in fields.items())


def agree(prompt):
    prompt.paste(redirect_for(prompt.url))


class Mock:
    """The provider `acme`, whose token endpoint gives each of `answers` in turn."""

    def __init__(self, home, server):
        self.home, self.server = home, server
        self.answers = []
        self.get = fetch(f"{server.url}/api", "connector.oauth.acme") + ".status"
        server.routes["/token"] = self._answer
        self.configure()

    def _answer(self, hit):
        answer = self.answers.pop(0)
        return answer(hit) if callable(answer) else answer

    def configure(self, more="", name="acme"):
        url = self.server.url
        self.home.config(
            f'[oauth.{name}]\nauthorize_url = "{url}/auth"\ntoken_url = "{url}/token"\n'
            f'client_id = "app"\nhosts = ["{self.server.host}"]\n{more}'
        )

    def connect(self, answer, provider="acme", **options):
        self.answers.append(answer)
        prompt = accounts_of(self.home).begin(provider, **options)
        agree(prompt)
        prompt.wait()
        return prompt

    def forms(self, path="/token"):
        return [dict(parse_qsl(h.body.decode())) for h in self.server.hits if h.path == path]

    @property
    def bearers(self):
        return [hit.headers["Authorization"] for hit in self.server.hits if hit.path == "/api"]


def assert_absent(secrets, home, *texts):
    """From the store, its WAL, blobs, rules, the workspace and `texts`."""
    written = [path.read_bytes() for path in home.workspace.rglob("*") if path.is_file()]
    assert_not_stored(secrets, home, *written, *texts)


def assert_not_stored(secrets, home, *texts):
    assert secrets
    more = (text if isinstance(text, bytes) else str(text).encode() for text in texts)
    everything = b"".join([home.stored_bytes(), *more])
    for secret in secrets:
        for spelling in (
            secret,
            quote(secret, safe=""),
            base64.b64encode(secret.encode()).decode(),
        ):
            assert spelling.encode() not in everything, spelling
