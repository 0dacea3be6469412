"""The error for an import that nothing provides."""

# Where a package goes by another name than its module, the module's name is often a stranger's.
_PACKAGES = {
    "Crypto": "pycryptodome",
    "PIL": "pillow",
    "agents": "openai-agents",
    "attr": "attrs",
    "cv2": "opencv-python",
    "dateutil": "python-dateutil",
    "discord": "discord.py",
    "docx": "python-docx",
    "dotenv": "python-dotenv",
    "git": "GitPython",
    "github": "PyGithub",
    "gitlab": "python-gitlab",
    "googleapiclient": "google-api-python-client",
    "jwt": "PyJWT",
    "pptx": "python-pptx",
    "sklearn": "scikit-learn",
    "slugify": "python-slugify",
    "telegram": "python-telegram-bot",
    "yaml": "PyYAML",
}


def error(module: str, instead: str = "") -> ModuleNotFoundError:
    if "." in module:
        return ModuleNotFoundError(f"No module named {module!r}", name=module)
    package = _PACKAGES.get(module, module.replace("_", "-"))
    return ModuleNotFoundError(
        f"No module named {module!r}: it is not in the standard library, nor beside the program. "
        f"If it comes from the package {package}, run with --with {package}, "
        "or declare it at the top of the script:\n"
        f'# /// script\n# dependencies = ["{package}"]\n# ///' + (instead and f"\nOr {instead}."),
        name=module,
    )


def out_of_reach(module: str, folder: str) -> ModuleNotFoundError:
    return ModuleNotFoundError(
        f"No module named {module!r}. sys.path has {folder}, but a program imports only from its "
        "own folder and those below it: move the program up, or declare the package with --with.",
        name=module,
    )
