"""Real IMAP (Dovecot) and SMTP (aiosmtpd) servers on loopback."""

import grp
import imaplib
import os
import pwd
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from tests.support import eventually, free_port, missing

PASSWORD = "hunter2"
_CONFIG = """
base_dir = {folder}/run
state_dir = {folder}/state
log_path = {folder}/log
protocols = imap
listen = 127.0.0.1
ssl_cert = <{certificate.path}
ssl_key = <{certificate.key_path}
auth_failure_delay = 0
default_login_user = {user.pw_name}
default_internal_user = {user.pw_name}
default_internal_group = {group}
first_valid_uid = 1
mail_location = maildir:~/mail
mail_fsync = never
passdb {{
  driver = static
  args = password={password}
}}
userdb {{
  driver = static
  args = uid={user.pw_uid} gid={user.pw_gid} home={folder}/homes/%u
}}
service anvil {{
  chroot =
  unix_listener anvil-auth-penalty {{
    mode = 0
  }}
}}
service imap-login {{
  chroot =
  inet_listener imap {{
    port = {port}
  }}
  inet_listener imaps {{
    port = {tls_port}
  }}
}}
"""


class Dovecot:
    """Any user name logs in with `PASSWORD`, and has a mailbox of its own."""

    def __init__(self, certificate):
        program = shutil.which("dovecot", path=f"{os.environ['PATH']}:/usr/sbin") or missing("Dovecot")
        self.folder = Path(tempfile.mkdtemp(prefix="toolcrib-imap-"))
        self.port, self.tls_port = free_port(), free_port()
        user = pwd.getpwuid(os.geteuid()) if os.geteuid() else pwd.getpwnam("nobody")  # It refuses root.
        self.folder.chmod(0o755)
        shutil.chown(self.folder, user.pw_uid)
        group = grp.getgrgid(user.pw_gid).gr_name
        config = _CONFIG.format(
            **vars(self), certificate=certificate, user=user, group=group, password=PASSWORD
        )
        (self.folder / "dovecot.conf").write_text(config)
        self.process = subprocess.Popen([program, "-F", "-c", self.folder / "dovecot.conf"])
        eventually(self._answers)

    def _answers(self):
        assert self.process.poll() is None, "Dovecot did not start"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def session(self, user):
        client = imaplib.IMAP4("127.0.0.1", self.port)
        client.login(user, PASSWORD)
        return client

    def stop(self):
        self.process.terminate()
        self.process.wait()
        shutil.rmtree(self.folder, ignore_errors=True)


class Smtp:
    """Keeps what it accepts in `received`. It knows no user called nobody."""

    def __init__(self, **options):
        self.received = []
        self.hang_up = False
        self.port = free_port()
        self.controller = Controller(
            self,
            "127.0.0.1",
            self.port,
            server_hostname="localhost",
            ready_timeout=30,
            authenticator=_login,
            **options,
        )
        self.controller.start()

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address.startswith("nobody@"):
            return "550 No such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        self.received.append(envelope)
        if self.hang_up:
            server.transport.abort()
        return "250 OK"


def _login(server, session, envelope, mechanism, credentials):
    return AuthResult(success=credentials.password == PASSWORD.encode(), handled=False)
