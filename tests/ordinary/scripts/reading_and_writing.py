# ruff: noqa: SIM115
import csv
import gzip
import io
import json
import logging
import os
import pickle
import zipfile
from pathlib import Path


def attempt(function, *arguments, **options):
    try:
        print(repr(function(*arguments, **options)))
    except (OSError, ValueError, LookupError) as error:
        print(type(error).__name__, error)


for options in ({}, {"newline": ""}, {"encoding": "utf-8-sig"}, {"encoding": "latin-1"}):
    with open("saved.csv", **options) as file:
        print(file.readlines(), file.name, file.mode)
attempt(Path("data.bin").read_text)
print(Path("data.bin").read_bytes()[-4:])

with open("out.txt", "w", encoding="utf-16", newline="\r\n") as file:
    for number in range(50):
        print("é", number, file=file, flush=True)
    os.fsync(file.fileno())
    print(os.path.getsize("out.txt"), "out.txt" in os.listdir())

for row in (["a", "x\ny"], ["é", 2]):
    with open("table.csv", "a", encoding="utf-8-sig", newline="") as file:
        if file.tell() == 0:
            csv.writer(file).writerow(["head", "er"])
        csv.writer(file).writerow(row)

with open("notes/a.txt", "r+") as file:
    text = file.read()
    file.seek(0)
    file.write(text.upper()[:3])
    file.truncate()
with open("notes/a.txt", "a+") as file:
    file.seek(0)
    print(file.read())
    file.write("more\n")
with open("data.bin", "r+b", buffering=0) as file:
    file.seek(300)
    file.write(b"\xff")

for name, mode in [("absent", "r"), ("absent/x", "w"), ("notes", "r"), ("notes", "w")]:
    attempt(open, name, mode)
for name, mode in [("saved.csv", "x"), ("absent", "r+"), ("saved.csv/x", "w"), ("", "r")]:
    attempt(open, name, mode)
attempt(open, "saved.csv", "rw")
with open("saved.csv") as file:
    attempt(file.write, "x")
attempt(file.read)

with gzip.GzipFile("state.gz", "wb", mtime=0) as file:
    pickle.dump([1], file, 4)
with gzip.open("state.gz") as file:
    print(pickle.load(file))
os.remove("state.gz")
with zipfile.ZipFile("pack.zip", "w") as archive:
    archive.writestr(zipfile.ZipInfo("inner/z.txt"), "z")
with zipfile.ZipFile("pack.zip") as archive:
    archive.extractall("unpacked")

descriptor = os.open("token", os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
with os.fdopen(descriptor, "w") as file:
    file.write("t")
with open(os.devnull, "w") as nowhere:
    nowhere.write("x")
Path("~odd name").write_text("")

json.dump({"a": 1}, open("dropped.json", "w"))
print(json.load(open("dropped.json")))
never_closed = open("unclosed.txt", "w")
never_closed.write("kept\n")
logging.basicConfig(filename="run.log", level="INFO", format="%(levelname)s %(name)s %(message)s")
for number in range(5):
    logging.getLogger(__name__).info("line %d", number)
print(isinstance(never_closed, io.TextIOWrapper))
