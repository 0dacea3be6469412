import sys
from concurrent.futures import ThreadPoolExecutor

import requests

url, closed = sys.argv[1:]
session = requests.Session()
session.auth = ("me", "a password")

reply = session.get(f"{url}/moved", params={"q": "é &"}, timeout=(3, 5))
print(reply.json(), [r.status_code for r in reply.history], session.cookies.get_dict())
print(reply.headers["x-twice"], reply.links["next"]["url"])
with ThreadPoolExecutor(1) as pool:
    for reply in pool.map(session.get, [url + p for p in ("/latin", "/bom", "/binary", "/zipped")]):
        print(reply.content, reply.encoding)
print(list(session.get(f"{url}/latin", stream=True).iter_content(3)))
for address, timeout in ((f"{url}/missing", 5), (closed, 5), (f"{url}/stall", 0.1)):
    try:
        requests.get(address, timeout=timeout).raise_for_status()
    except requests.RequestException as error:
        print(type(error).__name__)

print(session.post(f"{url}/json", json={"é": [1.0, None]}).ok)
files = {"picture": ("a.png", bytes(range(256)), "image/png"), "note": ("né.txt", "two\r\nlines")}
print(session.post(f"{url}/upload", data={"title": "é"}, files=files).ok)
print(session.delete(f"{url}/thing").ok)
