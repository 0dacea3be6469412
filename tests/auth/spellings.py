"""The ways in which a server might write a secret, chosen by a seeded random source."""

import base64
from html.entities import html5

_ENTITIES = {text: f"&{name}" for name, text in html5.items() if name.endswith(";")}


def _escapes(character):
    code = ord(character)
    yield from (f"\\u{code:04x}", f"\\u{code:04X}", f"%{code:02x}", f"%{code:02X}")
    yield from (f"&#{code};", f"&#x{code:X};", f"&#x{code:04x};")
    if character in '\\/"':
        yield "\\" + character
    if character in _ENTITIES:
        yield _ENTITIES[character]


def escaped(random, text):
    """Some characters, or all, each under any kind of escape."""
    share = random.choice([0.1, 0.5, 1])
    return "".join(
        random.choice(list(_escapes(c))) if random.random() < share or c in "\\%&" else c
        for c in text
    )


def in_base64(random, text):
    encode = random.choice([base64.b64encode, base64.urlsafe_b64encode, base64.encodebytes])
    return encode(
        f"{'u:' * random.randrange(40)}{text}{'.' * random.randrange(3)}".encode()
    ).decode()


def spelled(random, secret):
    steps = random.choice(
        [
            [escaped],
            [escaped, escaped],
            [in_base64],
            [escaped, in_base64],
            [in_base64, escaped],
            [escaped, escaped, in_base64, escaped],
        ]
    )
    for step in steps:
        secret = step(random, secret)
    return secret
