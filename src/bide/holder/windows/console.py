"""The consoles that commands run in: the holder's own, which has no window, or a pseudoconsole."""

import _winapi
import ctypes
import threading

from . import pipes
from .api import Bool, Dword, Handle, Pointer, declare, kernel32

CTRL_C, CTRL_BREAK = 0, 1
_UTF8 = 65001


class _Size(ctypes.Structure):
    _fields_ = (("cols", ctypes.c_short), ("rows", ctypes.c_short))


_attach = declare(kernel32, "AttachConsole", Bool, Dword)
_generate = declare(kernel32, "GenerateConsoleCtrlEvent", Bool, Dword, Dword)
_create = ctypes.WINFUNCTYPE(ctypes.HRESULT, _Size, Handle, Handle, Dword, Pointer)(("CreatePseudoConsole", kernel32))
_resize = ctypes.WINFUNCTYPE(ctypes.HRESULT, Handle, _Size)(("ResizePseudoConsole", kernel32))
_close = ctypes.WINFUNCTYPE(None, Handle)(("ClosePseudoConsole", kernel32))
_survive = ctypes.WINFUNCTYPE(Bool, Dword)(lambda event: event in (CTRL_C, CTRL_BREAK))


def prepare() -> None:
    """Commands inherit the code page, and whether Ctrl-C is ignored. They do not inherit a handler."""
    kernel32.SetConsoleCP(_UTF8)
    kernel32.SetConsoleOutputCP(_UTF8)
    kernel32.SetConsoleCtrlHandler(None, False)
    kernel32.SetConsoleCtrlHandler(_survive, True)


def press(key: int) -> None:
    """For every process in the console that this one is in."""
    _generate(key, 0)


class PseudoConsole:
    def __init__(self, cols: int, rows: int) -> None:
        (self.input, keys), (self.output, screen) = pipes.pair(), pipes.pair()
        self.handle = Handle()
        self._joined = False
        try:
            _create(_Size(cols, rows), keys, screen, 0, ctypes.byref(self.handle))
        finally:
            _winapi.CloseHandle(keys)
            _winapi.CloseHandle(screen)

    def resize(self, cols: int, rows: int) -> None:
        if self.handle:
            _resize(self.handle, _Size(cols, rows))

    def press(self, key: int, member: int) -> None:
        """Only a process in a console can do this, so the holder joins it by way of a `member`."""
        kernel32.FreeConsole()
        _attach(member)
        self._joined = True
        kernel32.SetConsoleCtrlHandler(_survive, True)  # joining resets the handlers
        press(key)

    def close(self) -> None:
        """It draws what is left and closes its output. That blocks until the output has been read."""
        if self._joined:
            kernel32.FreeConsole()  # or the holder would be ended with it
        if handle := self.handle:
            self.handle = Handle()
            threading.Thread(target=_close, args=(handle,), daemon=True).start()
