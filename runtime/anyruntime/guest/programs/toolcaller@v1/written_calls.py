"""Telling an answer from a tool call that the model wrote as text, which no server read as one."""

import re

_THOUGHT = re.compile(r"\A.*?</think(ing)?>", re.DOTALL)
_FENCED = re.compile(r"```.*?```", re.DOTALL)
_INLINE = re.compile(r"`[^`\n]+`")
_CALL = re.compile(
    r"""
      <[\w:]*(tool|function)[_-]?(calls?|use|code)>\s*([{\[<]|python\b)
    | <function=\w | <invoke\s+name=
    | \[TOOL_(CALLS|REQUEST)\]\s*([{\[]|python\b)
    | <[|｜](python_tag|tool[_▁]calls?\w*(▁begin)?)[|｜]>\s*\S
    | \bto=(functions\.\w|python\b)
    | ^tool_code$
    | ^\s*\[?python\(\s*code\s*=
    | \A\s*(json\s*)?\[?\s*\{\s*"name"\s*:\s*"[\w.-]+"\s*,\s*"arguments"\s*:
    | \A\s*(json\s*)?\{\s*"code"\s*:\s*"[^"]*[(=#]
    """,
    re.VERBOSE | re.MULTILINE,
)
_NAMES_THE_TOOL = re.compile(
    r"""["'](name|tool|tool_name|function|action)["']\s*:\s*["'](functions\.)?python["']"""
)
_GIVES_CODE = re.compile(r"""["'](arguments|action_input|code)\\?["']\s*:""")


def holds_a_call(text: str) -> bool:
    """Code that the answer goes on to speak of is a quotation. A block that ends it is not."""
    text = _THOUGHT.sub("", text).strip() or text
    end = len(text)
    text = _FENCED.sub(lambda block: block[0].strip("`") if block.end() == end else "", text)
    if not _INLINE.fullmatch(text):
        text = _INLINE.sub("", text)
    text = text.strip("`")
    return bool(_CALL.search(text) or (_NAMES_THE_TOOL.search(text) and _GIVES_CODE.search(text)))
