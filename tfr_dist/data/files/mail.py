"""An e-mail file as a document: its subject and its decoded text, without attachments."""

import email
import email.policy
import html
import re

from tfr_dist.data.files.file import LINE_CHARACTERS, File
from tfr_dist.errors import InputError

ENDING = ".eml"
_MARKUP = re.compile(r"(?is)<(style|script)\b.*?(?:</\1>|\Z)|<!--.*?(?:-->|\Z)|<[^<>]*>")


def document(file: File) -> str:
    with file.open_bytes() as stream:
        content = stream.read(LINE_CHARACTERS + 1)
    if len(content) > LINE_CHARACTERS:
        raise InputError(f"{file.name} is over {LINE_CHARACTERS >> 20} MiB. Remove its attachments.")
    message, text = email.message_from_bytes(content, policy=email.policy.default), ""
    if not message.keys():
        raise file.damaged("it has no e-mail headers")
    if (body := message.get_body(("plain", "html"))) is not None:
        charset = body.get_content_charset(file.parsing.encoding)
        try:
            text = body.get_payload(decode=True).decode(charset, "replace")  # type: ignore[union-attr]
        except LookupError as error:
            raise InputError(f"{file.name} declares the unknown charset {charset!r}. Correct it.") from error
        if body.get_content_subtype() == "html":
            text = " ".join(html.unescape(_MARKUP.sub(" ", text)).split())
    return f"{message.get('subject', '')}\n\n{text}".strip()
