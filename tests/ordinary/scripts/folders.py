import glob
import os
import shutil
import tempfile
from pathlib import Path


def attempt(function, *arguments, **options):
    try:
        print(repr(function(*arguments, **options)))
    except OSError as error:
        print(type(error).__name__, error)


here = Path(__file__).resolve().parent
print(here == Path.cwd(), os.path.isabs(__file__), Path.home().is_dir())
print([(p.exists(), p.is_file(), p.is_dir(), p.is_symlink()) for p in map(Path, ["link", "no"])])
print(Path("link/a.txt").resolve().relative_to(here), os.readlink("link"))
print(os.path.samefile("link/a.txt", "notes/a.txt"), os.stat("data.bin").st_mtime)
print(sorted(glob.glob("**/*.txt", recursive=True)), sorted(map(str, Path("notes").rglob("*"))))

Path("out/deep").mkdir(parents=True)
os.makedirs("out/deep", exist_ok=True)
Path("out/deep/new.txt").write_text("new")
Path("out/empty").touch()
shutil.copy("saved.csv", "out")
shutil.copy2("data.bin", "out/data.copy")
print(os.stat("out/data.copy").st_mtime)
shutil.copytree("notes", "out/notes")
shutil.move("out/deep", "out/notes")
print(Path("out/notes/deep/new.txt").read_text(), os.path.exists("out/deep"))
os.rename("notes", "renamed")
print(Path("renamed/a.txt").read_text(), os.path.lexists("link"))
os.remove("link")
shutil.rmtree("renamed/inner")
os.chmod("saved.csv", 0o600)

attempt(os.mkdir, "out")
attempt(os.mkdir, "no/such")
attempt(os.remove, "no")
attempt(os.remove, "out")
attempt(os.rmdir, "out")
attempt(os.rename, "no", "yes")
attempt(os.rename, "saved.csv", "out")
attempt(os.listdir, "saved.csv")
attempt(os.listdir, "no")
attempt(shutil.copy, "no", "yes")
attempt(shutil.rmtree, "no", ignore_errors=True)
attempt(Path("no").unlink, missing_ok=True)

with tempfile.TemporaryDirectory() as folder:
    Path(folder, "work").mkdir()
    Path(folder, "work", "result").write_text("done")
    shutil.copy("saved.csv", folder)
    print(sorted(os.listdir(folder)))
    shutil.move(os.path.join(folder, "work"), "out")
print(os.path.exists(folder))
with tempfile.NamedTemporaryFile("w", dir="out", delete=False) as file:
    file.write("whole or not at all")
os.replace(file.name, "out/state")
with tempfile.NamedTemporaryFile(suffix=".txt") as file:
    Path(file.name).write_text("by name")
    print(Path(file.name).read_text())
print(os.path.exists(file.name))

os.chdir("out")
with open("draft", "w") as file:
    file.write("before ")
    file.flush()
    os.rename("draft", "final")
    file.write("after")
print(sorted((top, sorted(folders), sorted(files)) for top, folders, files in os.walk(".")))
