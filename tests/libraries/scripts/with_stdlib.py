import gzip
import http.client
import http.cookiejar
import sys
import urllib.error
import urllib.request

url, closed = sys.argv[1:]
opener = urllib.request.build_opener(urllib.request.HTTPCookieProcessor(http.cookiejar.CookieJar()))

with opener.open(f"{url}/moved", timeout=5) as reply:
    print(reply.status, reply.reason, reply.url.removeprefix(url), reply.read())
    print(
        reply.headers.get_all("X-Twice"), dict(reply.headers)["ETag"], ascii(reply.headers["X-Old"])
    )
for path in ("/latin", "/bom", "/binary"):
    print(opener.open(url + path).read())
zipped = urllib.request.Request(f"{url}/zipped", headers={"Accept-Encoding": "gzip"})
print(gzip.decompress(opener.open(zipped).read()))
print(opener.open(urllib.request.Request(f"{url}/latin", method="HEAD")).headers["Content-Length"])
try:
    opener.open(f"{url}/missing")
except urllib.error.HTTPError as error:
    print(error.code, error.read())
try:
    opener.open(closed)
except urllib.error.URLError as error:
    print(isinstance(error.reason, ConnectionError))
try:
    opener.open(f"{url}/stall", timeout=0.1)
except TimeoutError:
    print("timed out")

print(opener.open(f"{url}/form", data=b"a=1&b=%C3%A9").status)
connection = http.client.HTTPConnection(url.removeprefix("http://"))
connection.request("PUT", "/bytes", body=bytes(range(256)), headers={"X-Name": "Zoë"})
print(connection.getresponse().read())
connection.putrequest("GET", "/again")
connection.endheaders()
print(connection.getresponse().status)
