import sys

from github import Auth, Github
from slack_sdk import WebClient

url = sys.argv[1]
unhurried = {"seconds_between_requests": 0, "seconds_between_writes": 0}
github = Github(base_url=url, auth=Auth.Token("t0ken"), lazy=True, **unhurried)
issues = list(github.get_repo("you/yours").get_issues())
print([issue.title for issue in issues])
issues[0].add_to_labels("triage")
print(WebClient("t0ken", base_url=f"{url}/api/").chat_postMessage(channel="C1", text="é")["ok"])
