from tests.support.programs import require
from tests.support.steps import approve, program


def test_git_opens_no_editor(home):
    require("git")
    setting_up = (
        "git init -q . && git config core.editor 'touch opened; sleep 600 #' && git add agent.py"
    )
    commit = "git -c user.name=a -c user.email=a@example.com commit"
    body = f"return sh({setting_up!r}).code, sh({commit!r}, timeout_s=20).err"
    code, complaint = home.value(program(body), approve, shell=True)
    assert code == 0 and "empty commit message" in complaint
    assert not (home.workspace / "opened").exists()
