"""Handing a message to an SMTP server, and knowing how far it got."""

import smtplib
import ssl
from contextlib import closing, suppress

from toolcrib.base.errors import ConnectionLostError, NotReachedError, ToolError
from toolcrib.toolkits.mail.servers import Server


def deliver(server: Server, sender: str, recipients: list[str], data: bytes) -> None:
    """Send to every recipient or to none: an approval covers the list as a whole."""
    handing_over = False
    try:
        with closing(_connect(server)) as client:
            if server.needs_starttls:
                client.starttls(context=ssl.create_default_context())
            client.ehlo_or_helo_if_needed()
            if server.password is not None and client.has_extn("auth"):
                client.login(server.username, server.password)
            _expect(client.mail(sender), f"the sender {sender}")
            for recipient in recipients:
                _expect(client.rcpt(recipient), f"the recipient {recipient}")
            handing_over = True
            code, words = client.data(data)
            if code < 0:  # Not an SMTP reply, so neither a yes nor a no.
                raise smtplib.SMTPServerDisconnected("its answer was garbled")
            _expect((code, words), "the message")
            with suppress(OSError):  # The message is accepted, however the goodbye goes.
                client.quit()
    except smtplib.SMTPAuthenticationError as error:
        raise ToolError(
            "Nothing was sent: the SMTP server refused the login. Check username and password."
        ) from error
    except smtplib.SMTPDataError as error:
        raise ToolError(f"Nothing was sent: the SMTP server refused the message ({error}).") from error
    except OSError as error:
        if handing_over:
            raise ConnectionLostError(
                f"The SMTP server did not confirm the message ({error}). It may have been sent."
            ) from error
        raise NotReachedError(f"The SMTP server cannot be used ({error}).") from error


def _connect(server: Server) -> smtplib.SMTP:
    # Without a name to greet with, smtplib looks up this machine's, which can stall.
    place = (server.host, server.port, "localhost")
    if server.implicit_tls:
        return smtplib.SMTP_SSL(*place, timeout=server.timeout_seconds, context=ssl.create_default_context())
    return smtplib.SMTP(*place, timeout=server.timeout_seconds)


def _expect(reply: tuple[int, bytes], what: str) -> None:
    code, words = reply
    if not 200 <= code < 300:
        said = words.decode(errors="replace")
        raise ToolError(f"Nothing was sent: the SMTP server refused {what} ({code} {said}).")
