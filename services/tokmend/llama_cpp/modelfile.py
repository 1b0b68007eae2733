"""Ollama's Modelfile. Ollama runs no Jinja, and with a template that it does not know uses none."""

import json

from tokmend.source.chat_template import REFUSALS, ChatTemplate

_MARK = "\ue000"
_TEMPLATE = """\
{{- if .System }}{{ %(start)s }}{{ .System }}{{ %(to_user)s }}{{ else }}{{ %(bare)s }}{{ end }}
{{- range $i, $_ := .Messages }}{{ $last := eq (len (slice $.Messages $i)) 1 }}
{{- if eq .Role "user" }}{{ .Content }}{{ if $last }}{{ %(end)s }}{{ else }}{{ %(ask)s }}{{ end }}
{{- else if eq .Role "assistant" }}{{ .Content }}{{ if not $last }}{{ %(next)s }}{{ end }}{{ end }}
{{- end }}"""


def modelfile(name: str, chat: ChatTemplate | None) -> str:
    text = f"FROM {json.dumps(f'./{name}', ensure_ascii=False)}\n"
    if chat and (joints := _joints(chat)):
        quoted = {gap: json.dumps(each, ensure_ascii=False) for gap, each in joints.items()}
        text += f'TEMPLATE """{_TEMPLATE % quoted}"""\n'
    return text


def _joints(chat: ChatTemplate) -> dict[str, str]:
    """Find the text between the turns of a chat, for each of `_TEMPLATE`'s gaps."""

    def around(*roles: str) -> list[str]:
        text = chat.render([{"role": role, "content": _MARK} for role in roles])
        tokenizer = chat.tokenizer
        if tokenizer.bos_token and tokenizer("a").input_ids[0] == tokenizer.bos_token_id:
            text = text.removeprefix(tokenizer.bos_token)  # Ollama adds it.
        return text.split(_MARK)

    gaps, roles = ("bare", "ask", "next", "end"), ("user", "assistant", "user")
    try:
        joints = dict(zip(gaps, around(*roles), strict=True))
    except REFUSALS:
        return {}
    try:
        start, to_user, _ = around("system", "user")
    except REFUSALS:  # As in Gemma 2. A system prompt then opens the first turn.
        start, to_user = joints["bare"], "\n\n"
    return joints | {"start": start, "to_user": to_user}
