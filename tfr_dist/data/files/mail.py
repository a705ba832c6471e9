"""An e-mail file as a document: its subject and its decoded text, without attachments."""

import codecs
import email
import email.policy
import html
import re
from typing import Any

from tfr_dist.data.files.file import LINE_CHARACTERS, File
from tfr_dist.errors import InputError

ENDING = ".eml"
_MARKUP = re.compile(r"(?is)<(style|script)\b.*?(?:</\1>|\Z)|<!--.*?(?:-->|\Z)|<[^<>]*>")


def document(file: File) -> str:
    with file.open_bytes() as stream:
        content = stream.read(LINE_CHARACTERS + 1)
    if len(content) > LINE_CHARACTERS:
        raise InputError(f"{file.name} is over {LINE_CHARACTERS >> 20} MiB. Remove its attachments.")
    message = email.message_from_bytes(content.removeprefix(codecs.BOM_UTF8), policy=email.policy.default)
    if not message.keys():
        raise file.damaged("it has no e-mail headers")
    texts = (
        _text(body, file) for kind in ("plain", "html") if (body := message.get_body([kind])) is not None
    )
    return f"{message.get('subject', '')}\n\n{next(filter(str.strip, texts), '')}".strip()


def _text(body: Any, file: File) -> str:
    try:
        text: str = body.get_payload(decode=True).decode(body.get_content_charset(""), "replace")
    except LookupError:  # it declares no charset, or one that Python lacks
        text = body.get_payload(decode=True).decode(file.parsing.encoding, "replace")
    return (
        " ".join(html.unescape(_MARKUP.sub(" ", text)).split())
        if body.get_content_subtype() == "html"
        else text
    )
