"""Ollama's Modelfile. Ollama runs no Jinja, and with a template that it does not know uses none."""

import json

from tokmend.source.chat_template import REFUSALS, ChatTemplate

_MARK = "\ue000"
_TEMPLATE = """\
{{- if .System }}{{ %s }}{{ .System }}{{ %s }}{{ else }}{{ %s }}{{ end }}
{{- range $i, $_ := .Messages }}{{ $last := eq (len (slice $.Messages $i)) 1 }}
{{- if eq .Role "user" }}{{ .Content }}{{ if $last }}{{ %s }}{{ else }}{{ %s }}{{ end }}
{{- else if eq .Role "assistant" }}{{ .Content }}{{ if not $last }}{{ %s }}{{ end }}{{ end }}
{{- end }}"""


def modelfile(name: str, chat: ChatTemplate | None) -> str:
    text = f"FROM {json.dumps(f'./{name}', ensure_ascii=False)}\n"
    if chat and (joints := _joints(chat)):
        quoted = tuple(json.dumps(each, ensure_ascii=False) for each in joints)
        text += f'TEMPLATE """{_TEMPLATE % quoted}"""\n'
    return text


def _joints(chat: ChatTemplate) -> tuple[str, ...]:
    """Find the text between the turns of a chat, in the order of `_TEMPLATE`'s gaps."""

    def around(*roles: str) -> list[str]:
        text = chat.render([{"role": role, "content": _MARK} for role in roles])
        tokenizer = chat.tokenizer
        if tokenizer.bos_token and tokenizer("a").input_ids[0] == tokenizer.bos_token_id:
            text = text.removeprefix(tokenizer.bos_token)  # Ollama adds it.
        return text.split(_MARK)

    try:
        start, to_user, to_answer, to_next, end = around("system", "user", "assistant", "user")
        without_system, _ = around("user")
    except REFUSALS:
        return ()
    return start, to_user, without_system, end, to_answer, to_next
