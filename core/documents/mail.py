"""A saved e-mail as its recipient sees it. In the file, its text may be in base64."""

import email
import email.policy

from planact.core.documents.document import Document, tidy

_HEADERS = ("From", "To", "Cc", "Date", "Subject")


def read_mail(data: bytes) -> Document:
    message = email.message_from_bytes(data, policy=email.policy.default)
    lines = [f"{name}: {message[name]}" for name in _HEADERS if message[name]]
    text = ""
    if body := message.get_body(("plain", "html")):
        if not body.get_content_charset():
            body.set_param("charset", "utf-8")
        text = body.get_content()
        if body.get_content_subtype() == "html":
            from planact.core.documents.html import html_text

            text = html_text(text)
    attached = ", ".join(name for part in message.walk() if (name := part.get_filename()))
    notice = f"its attachments are not read ({attached}); save them as files of their own" if attached else None
    return Document(tidy("\n".join([*lines, "", text])), notice=notice)
