"""The holder's log and the daemon's readers, against a plain list of lines."""

import os
import re
import resource
import signal
import tempfile
from contextlib import contextmanager
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bide.core.cleaning import clean
from bide.holder import log as holder_log
from bide.holder import record as records
from bide.sessions import output as outputs
from bide.sessions import rawlog
from bide.sessions.output import Output
from bide.sessions.rawlog import RawLog

quick = settings(derandomize=True, deadline=None, database=None, max_examples=80)
ROOMY = 1 << 20


class Log:
    def __init__(self, folder, cap):
        self.folder, self.record, self.index = folder, records.blank(0), [(0, 0)]
        self.status = records.open_status(folder)
        self.writer = holder_log.LogWriter(folder, cap, self.record, self.save)
        self.append = self.writer.append
        self.save()

    def save(self):
        records.write(self.status, self.record)

    @contextmanager
    def output(self, final=True):
        with RawLog(self.folder, self.index) as raw:
            yield Output(raw, final)

    def size_on_disk(self):
        return sum(entry.stat().st_size for entry in os.scandir(self.folder) if entry.name.startswith("log."))


@contextmanager
def new_log(cap=1 << 30):
    with tempfile.TemporaryDirectory() as folder:
        log = Log(folder, cap)
        try:
            yield log
        finally:
            log.writer.close()
            os.close(log.status)


PIECES = ["a", "bc ", "\n", "\r\n", "\r", "\b", "\t", "€", "日", "e\u0301", "\0", "\x1b[31m", "\x1b[2K", "\x1b]0;t\a"]
streams = st.lists(st.sampled_from([*map(str.encode, PIECES), b"\xff", b"\xe2", b"\x1b[2D"]), max_size=40).map(b"".join)


@quick
@given(streams, st.lists(st.integers(1, 7), min_size=1))
def test_polls_add_up_to_the_log_however_the_bytes_are_split(raw, sizes):
    with new_log() as log:
        seen, cursor, turn = "", 0, 0
        while True:
            final = cursor == len(raw)
            log.append(raw[cursor : cursor + sizes[turn % len(sizes)]])
            with log.output(final) as output:
                new, cursor, turn = output.since(cursor, ROOMY), output.log.size, turn + 1
                seen = (seen[: seen.rfind("\n") + 1] if new.replaces_line else seen) + new.text
                assert seen == clean(raw[:cursor], final=final)
                if final:
                    assert seen == output.page(0, None, ROOMY).text == output.everything(ROOMY).text
                    assert not output.since(cursor, ROOMY, flushed=True).text
                    return


def check_against_model(log, raw, first, count, digit):
    """Every whole line that is still on disk is found under its own number, and nothing else is."""
    lines = raw.decode().splitlines(keepends=True)
    with log.output() as output:
        gap = output.log.gap or {"start": -1, "end": -1}
        assert output.log.size == len(raw) and output.log.total_lines() == len(lines)
        for start, end in output.log.spans(0, len(raw)):
            assert output.log.read(start, end) == raw[start:end]
        kept, cut, at = {}, set(), 0
        for number, line in enumerate(lines):
            if at + len(line) <= gap["start"] or at > gap["end"]:
                kept[number] = line
            else:
                cut.add(number)
            at += len(line)

        def whole(text):
            return [line for line in text.splitlines(keepends=True) if line in kept.values()]

        wanted = range(first, first + count)
        page = output.page(first, count, ROOMY)
        assert whole(page.text) == [kept[n] for n in wanted if n in kept]
        if cut.isdisjoint(wanted):
            assert page.text == "".join(lines[first : first + count])
        elif len(cut.intersection(wanted)) > 2:
            assert "dropped" in page.text and page.truncated
        assert whole(output.last_lines(count, ROOMY).text) == [v for n, v in kept.items() if n >= len(lines) - count]

        paged, offset = [], 0
        while offset is not None:
            page = output.page(offset, None, 400)
            paged, offset = paged + whole(page.text), page.next
        assert paged == list(kept.values())

        matching = [(n, line[:-1]) for n, line in kept.items() if re.search(f"{digit}:", line)]
        for start in (None, first):
            found, total = output.grep(f"{digit}:", start, ROOMY)
            assert [m for m in found if m[0] in kept] == [m for m in matching if m[0] >= (start or 0)]
            assert total == len(found) and all(text in lines[n] for n, text in found)


@quick
@given(
    widths=st.lists(st.integers(0, 30), min_size=1, max_size=8),
    batches=st.lists(st.integers(1, 500), min_size=1, max_size=4),
    cap=st.sampled_from([160, 800, 4096, ROOMY]),
    trimmed=st.sampled_from([0, 50, 300]),
    first=st.integers(0, 60) | st.integers(0, 1500),
    count=st.integers(1, 300),
    digit=st.integers(0, 9),
)
@pytest.mark.slow
def test_line_numbers_hold_as_the_log_rolls_and_is_trimmed(widths, batches, cap, trimmed, first, count, digit):
    with new_log(cap) as log, mock.patch.multiple(rawlog, BLOCK=256, TRIMMED_BYTES=trimmed):
        raw, written = b"", 0
        for batch in batches:
            data = b"".join(b"<%d:%s>\n" % (n, b"x" * widths[n % len(widths)]) for n in range(written, written + batch))
            raw, written = raw + data, written + batch
            log.append(data)
            assert log.size_on_disk() <= cap
            check_against_model(log, raw, first, count, digit)
        for _ in range(2 if trimmed else 0):
            rawlog.trim(log.folder)
            assert log.size_on_disk() <= 2 * trimmed
            check_against_model(log, raw, first, count, digit)


@pytest.mark.parametrize("room", [0, 100, 3000])
def test_line_numbers_hold_when_writes_fail(room):
    raw = b"".join(b"<%d:>\n" % n for n in range(2000))
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    assert signal.getsignal(signal.SIGXFSZ) == signal.SIG_IGN
    with new_log() as log, mock.patch.object(holder_log, "_LEAST_HEAD", 500):
        log.writer._save = lambda: None  # the limit would cut the status file short too
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, before[1]))
        try:
            for at in range(0, len(raw), 70):
                log.append(raw[at : at + 70])
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)
        log.save()
        assert log.record["gap"]["why"] == "disk"
        check_against_model(log, raw, 1990, 10, 9)


@quick
@given(st.integers(300, 3000), st.lists(st.integers(0, 2000), min_size=1, max_size=9), st.sampled_from([4096, ROOMY]))
def test_an_excerpt_keeps_to_its_limit_and_to_both_ends(limit, widths, cap):
    text = "start" + "".join("é" * width + "\n" for width in widths) + "end"
    with new_log(cap) as log:
        log.append(text.encode())
        with log.output() as output:
            excerpt = output.everything(limit)
    assert len(excerpt.text) <= limit and excerpt.text.startswith("start") and excerpt.text.endswith("end")
    assert excerpt.truncated == (excerpt.text != text)


@pytest.mark.parametrize("unit", [b"crash\n", b"0", b"\r50%"], ids=["lines", "one line", "frames"])
def test_no_reader_holds_much_of_a_large_log(unit, monkeypatch):
    """What is read at once bounds the daemon's memory, and what is cleaned bounds a call's time."""
    reads, cleaned, pread = [], [], os.pread
    monkeypatch.setattr(os, "pread", lambda fd, size, offset: reads.append(size) or pread(fd, size, offset))
    for name in ("clean", "settle"):
        monkeypatch.setattr(outputs, name, lambda raw, **_: cleaned.append(len(raw)) or raw.decode())
    with new_log() as log:
        log.append(unit * ((24 << 20) // len(unit)) + b"FATAL\n")
        with log.output() as output:
            for read, most in [
                (lambda: output.tail(20, 2000), 8000),  # this one runs on the event loop
                (lambda: output.everything(200_000), 1 << 20),
                (lambda: output.since(12 << 20, 200_000), 1200_000),
                (lambda: output.page(0, None, 200_000), 1 << 20),
                (lambda: output.last_lines(200, 200_000), 1 << 20),
            ]:
                cleaned.clear()
                read()
                assert sum(cleaned) <= most
            cleaned.clear()
            assert output.grep("FATAL", None, 5)[1] == 1
            assert max(reads + cleaned) <= 1 << 20
            cleaned.clear()
            output.grep("crash", None, 5)
            assert unit != b"crash\n" or sum(cleaned) <= 1 << 20
