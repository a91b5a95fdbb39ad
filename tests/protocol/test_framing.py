import asyncio
import os
import socket

import anyio
import pytest
from anyio.abc import UNIXSocketStream
from hypothesis import given
from hypothesis import strategies as st

from axl.protocol import errors, wire
from axl.protocol.base import encode
from axl.protocol.events import Notice, parse_event
from axl.protocol.lines import Lines, unix_lines


@pytest.fixture
async def ends():
    near, far = socket.socketpair()
    async with (
        await UNIXSocketStream.from_socket(near) as one,
        await UNIXSocketStream.from_socket(far) as two,
    ):
        yield one, two


async def test_frames_end_only_at_the_newline_byte_and_half_a_frame_is_none(ends):
    await ends[0].send("a\u2028b\rc\nsecond\nhal".encode())
    await ends[0].aclose()
    link = Lines(ends[1], 100)
    assert [await link.receive(), await link.receive()] == ["a\u2028b\rc".encode(), b"second"]
    with pytest.raises(errors.Disconnected):
        await link.receive()


async def test_large_frames_from_many_tasks_do_not_mix(ends):
    frames = [letter.encode() * (1 << 19) for letter in "abcd"]
    sender, reader = (Lines(end, 1 << 20) for end in ends)
    async with anyio.create_task_group() as tasks:
        for frame in frames:
            tasks.start_soon(sender.send, frame)
        assert [await reader.receive() == frame for frame in frames] == [True] * 4


async def test_nothing_follows_a_frame_that_was_cut_short(ends):
    link = Lines(ends[0], 100)
    with anyio.move_on_after(0.01):
        await link.send(b"x" * (16 << 20))
    with pytest.raises(errors.Disconnected):
        await link.send(b"next")


async def test_data_that_arrives_as_a_reader_is_cancelled_logs_nothing(caplog):
    near, far = socket.socketpair()
    link = await unix_lines(await UNIXSocketStream.from_socket(near), 100)
    with far:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(link.receive)
            await anyio.wait_all_tasks_blocked()
            far.send(b"late\n")
            # The loop sees the data, and then runs this before the reader's own callback.
            asyncio.get_running_loop().call_soon(tasks.cancel_scope.cancel)
        await link.aclose()
    assert not caplog.records


@given(st.binary().filter(lambda data: b"\0" not in data))
def test_any_path_or_variable_arrives_byte_for_byte(data):
    text = os.fsdecode(data)
    hello = wire.Hello(caller=wire.Caller(cwd=text, env={text: text}))
    assert wire.client_frames().validate_json(encode(hello)) == hello


@given(st.text(), st.sampled_from(["", "\ud800", "\udcff"]))
def test_any_text_encodes_as_one_line_and_only_lone_surrogates_change(text, lone):
    line = encode(Notice(text=text + lone))
    assert b"\n" not in line
    assert parse_event(line) == Notice(text=text + "\ufffd" * len(lone))


def test_each_error_crosses_the_wire_as_itself_and_an_unknown_one_keeps_its_message():
    kinds = [kind for kind in vars(errors).values() if isinstance(kind, type) and issubclass(kind, Exception)]
    # Only the daemon tells that one from its base.
    kinds.remove(errors.Halted)
    assert [type(errors.error_for(kind.code, "why")) for kind in kinds] == kinds
    assert repr(errors.error_for("from_the_future", "why")) == "AxlError('why')"
