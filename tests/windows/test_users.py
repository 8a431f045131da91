"""Only the user can use the pipes. Wine has one user and enforces no rights, so an end is told it is another."""

import asyncio
import ctypes
import os

import pytest

from bide.holder.windows import pipes, users
from bide.holder.windows.api import Dword, Handle, advapi32, closing
from bide.holder.windows.streams import Listener
from bide.system import files, identity, sockets
from bide.system.windows.identity import PeerIdentity, _spelt
from support.waiting import until

ME = users.own()
STRANGER = ME._replace(sid="S-1-5-21-1-2-3-1001")
ELEVATED = ME._replace(integrity=ME.integrity + 0x1000)


def test_a_pipe_is_made_for_this_user_alone():
    with closing(pipes.create(pipes.new_name(), first=True)) as pipe:
        descriptor = ctypes.create_string_buffer(4096)
        assert advapi32.GetKernelObjectSecurity(Handle(pipe), 4, descriptor, 4096, ctypes.byref(Dword()))
    rights = _spelt(descriptor, 4)
    assert rights.count("(") == 1 and rights.endswith(f";;;{ME.sid})"), rights


def test_a_folder_is_made_private_and_one_that_everybody_can_read_is_noticed(tmp_path):
    files.make_private_folder(path := str(tmp_path / "state"))
    assert identity.owns(path) and not identity.exposure(path, reading=True)
    descriptor = ctypes.c_void_p()
    users._parse_descriptor(f"D:P(A;;FA;;;{ME.sid})(A;;FR;;;WD)", 1, ctypes.byref(descriptor), None)
    assert advapi32.SetFileSecurityW(path, 4, descriptor)
    assert "icacls" in identity.exposure(path, reading=True)[1] and not identity.exposure(path, reading=False)


def test_a_client_sends_nothing_to_another_users_server(home, monkeypatch):
    home.client.request("status")
    sockets.connect(home.paths.socket).close()
    monkeypatch.setattr(users, "own", lambda: STRANGER)
    with pytest.raises(PermissionError, match="another user's"):
        sockets.connect(home.paths.socket)


@pytest.mark.parametrize(("holder", "accepted"), [(ME, True), (STRANGER, False), (ELEVATED, False)])
def test_a_holder_hangs_up_on_another_user_and_on_one_with_fewer_rights(tmp_path, monkeypatch, holder, accepted):
    listener = Listener(path := str(tmp_path / "sock"))
    with sockets.connect(path, 60) as client:
        monkeypatch.setattr(users, "own", lambda: holder)
        first = listener.events()
        peer = until(lambda: listener.accept() or listener.events() != first, "the arrival")
        if peer is not True:
            peer.send({"state": "shown"})
        assert client.recv(100) == (b'{"state":"shown"}\n' if accepted else b"")


@pytest.mark.parametrize(("daemon", "said"), [(STRANGER, "only its own user"), (ELEVATED, "more rights")])
def test_the_daemon_learns_who_calls_from_windows_and_objects(tmp_path, monkeypatch, daemon, said):
    from bide.system import streams

    async def caller():
        seen = asyncio.get_running_loop().create_future()

        class Noting(asyncio.Protocol):
            def connection_made(self, transport):
                seen.set_result(identity.peer(transport))
                transport.close()

        server = await streams.serve(path := str(tmp_path / "sock"), Noting)
        with sockets.connect(path):
            found = await seen
        server.close()
        await asyncio.sleep(0)
        return found

    assert (peer := asyncio.run(caller())) == PeerIdentity(ME, os.getpid())
    assert not identity.objection(peer)
    monkeypatch.setattr(users, "own", lambda: daemon)
    assert said in identity.objection(peer)


def test_a_command_cannot_give_the_users_consent_even_with_its_marks_removed(home):
    unmarked = "Remove-Item Env:BIDE_* -Exclude BIDE_HOME, BIDE_TEST_*"
    result = home.exec(f"{unmarked}; python -m bide policy allow 'git push'", yieldMs=120_000)
    assert "a command that bide runs cannot" in result["text"] and not (home.path / "config.toml").exists(), result
