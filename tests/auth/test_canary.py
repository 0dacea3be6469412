"""A canary never lands: however a bound server writes a key, and wherever the run is parked,
forked or exported, the key is in no file of the home."""

from random import Random

import pytest

from anyruntime.auth import keys
from anyruntime.auth.scrub import Scrubber
from anyruntime.config import UserConfig
from tests.auth.scenes import assert_not_stored
from tests.auth.spellings import escaped, spelled
from tests.support import control
from tests.support.server import Reply

REF = "local.key.billing"
USES = [
    f"http.get(url, credential={{'ref': '{REF}'}})",
    f"http.get_many([url, url], credential={{'ref': '{REF}'}})[1]",
    f"http.get(url + '?k={{credential}}', credential={{'ref': '{REF}', 'in': 'url'}})",
    "http.get(url, headers={'Authorization': os.environ['BILLING']})",
]
ECHOES = [
    "http.get(url + '/text').text",
    "http.post(url + '/text').text",
    "http.get(url + '/text').headers",
    "http.get_many([url + '/text'] * 2)[1].text",
    "http.get(url + '/bytes').blob.text()",
    "http.post(url + '/bytes').blob.mime",
    "http.get(url + '/away', redirects=0).headers['location']",
    "http.get(url + '/away').url",
    "fs.read('notes')",
    "fs.read('notes', encoding='blob').text()",
    "fs.edit('notes', 'last', 'last.')",
    "sh('cat notes').out",
]
# Hex gets past the scrubber, as any private encoding would. The store must still not get the key.
MISUSES = [
    "print(leaked)",
    "effect('bao.status', {'line': leaked})",
    "effect('config.set', {'key': 'note', 'value': leaked})",
    "http.post(url + '/' + leaked, json={leaked: [leaked]}, headers={'X-Note': leaked}).status",
    "http.get(url, params={'q': leaked}).url",
    "fs.write('out', leaked)",
    "fs.read(leaked)",
    "sh('echo ' + leaked).out",
    "effect(leaked, [leaked])",
    "effect('span.begin', {'name': leaked, 'input': [leaked]})",
    "effect('span.end', {'ok': False, 'output': leaked, 'error': {'type': leaked}})",
]
PROGRAM = """
import os
url, seen = {url!r}, []
def step(work):
    try:
        seen.append(work())
    except Exception as error:
        seen.append(str(error))
def main():
    {use}
    leaked = bytes.fromhex(http.post(url + '/hex').text).decode()
    {steps}
    {ending}
"""


def serve(server, random, key, sent):
    def spelling(how=spelled):
        sent.append(how(random, key))
        return sent[-1]

    def pieces():
        data = f"<{spelling()}> <{spelling()}>".encode()
        return iter([data[at : at + 7] for at in range(0, len(data), 7)])

    server.routes |= {
        "/text": lambda hit: Reply(f"<{spelling()}>", headers={"X-Echo": spelling(escaped)}),
        "/bytes": lambda hit: Reply(pieces(), headers={"Content-Type": f"x/{spelling(escaped)}"}),
        "/away": lambda hit: Reply("", 302, {"Location": f"/?k={spelling(escaped)}"}),
        "/hex": key.encode().hex(),
    }
    return spelling


@pytest.mark.parametrize("seed", range(len(USES)))
def test_a_canary_never_lands(home, server, memory_keyring, seed):
    random, sent = Random(seed), []
    key = f"c4n4ry-{random.randbytes(6).hex()}/Key+{seed}=="
    home.config(f'[credentials."{REF}"]\nenv = "BILLING"')
    keys.set_secret(home.store, UserConfig(), REF, key, [server.host])
    spelling = serve(server, random, key, sent)
    home.write("notes", f"<{key}> <{spelling()}>\nlast")
    steps = random.sample(ECHOES + MISUSES, len(ECHOES + MISUSES))
    source = PROGRAM.format(
        url=server.url,
        use=USES[seed],
        steps="\n    ".join(f"step(lambda: {each})" for each in steps),
        ending="raise ValueError(leaked)" if seed % 2 else "return seen, leaked",
    )

    result, parks = home.run(source, shell=True), 0
    while result.status == "parked":
        parks += 1
        control.approve(home.store, home.pending()[0])
        result = home.resume(decide=control.approve if parks > 2 + seed else None)
    assert parks > 2 and result.status == ("error" if seed % 2 else "ok"), result.error
    live = home.find().id
    forked = home.fork(
        random.choice(home.effects(run=live)[6:])["seq"], live, decide=control.approve
    )
    assert forked.status == result.status
    exported = home.cli("trace", "export", live).stdout if seed == 0 else ""
    assert len(sent) > 10 and key in (home.workspace / "notes").read_text()
    assert_not_stored([key, key.lower(), *sent], home, result, forked, exported, home.person.prints)
    assert_not_stored([key], home, home.records(live))  # Large ones are compressed on disk.
    assert Scrubber().including([key]).data(home.stored_bytes()) == home.stored_bytes()
    # Last, since a replay knows no secrets, and this program makes the key up from hex.
    assert home.replay(live).status == result.status
