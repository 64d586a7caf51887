import asyncio
import gzip
import io
import weakref
import zlib

import brotli
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crawlerproj.transport.decoding import Decoder, DecodingError, encodings_in, zstd
from crawlerproj.transport.transfer import Transfer
from tests.support.web import HTML, after, page, until


def member(data, name):
    packed = io.BytesIO()
    with gzip.GzipFile(name, "wb", fileobj=packed) as file:
        file.write(data)
    return packed.getvalue()


def unpack(name, packed, step, archive=None):
    decoder = Decoder(encodings_in(name), archive)
    pieces = [packed[start : start + step] for start in range(0, len(packed), step)]
    body = b"".join(out for piece in pieces for out in decoder.feed(piece))
    return body, decoder.has_ended(is_framed=False)


@settings(max_examples=60)
@given(st.lists(st.binary(), min_size=1, max_size=3), st.integers(1, 40), st.integers(0, 8))
def test_gzip_members_in_any_pieces_need_no_last_trailer(parts, step, missing):
    packed = b"".join(member(part, "name" * len(part)) for part in parts)
    assert unpack(b"gzip", packed[: len(packed) - missing], step) == (b"".join(parts), True)
    assert not unpack(b"gzip", member(parts[0], "")[:-9], step)[1]


def test_a_gzip_header_with_every_optional_part():
    head = b"\x1f\x8b\x08\x1e" + bytes(6) + b"\x03\0a\0c" + b"name\0" + b"comment\0" + b"\1\2"
    assert unpack(b"gzip", head + zlib.compress(b"text", wbits=-15), 1) == (b"text", True)


PACKERS = {b"gzip": gzip.compress, b"zstd": zstd.compress, b"br": brotli.compress}


@settings(max_examples=60)
@given(st.sampled_from([b"gzip", b"zstd"]), st.text().map(str.encode), st.integers(1, 40))
def test_an_archive_keeps_exactly_its_own_layer(name, content, step):
    archive = PACKERS[name](content)
    assert unpack(name, archive, step, archive=name) == (archive, True)
    assert unpack(name, PACKERS[name](archive), step, archive=name) == (archive, True)
    assert unpack(b"br", brotli.compress(archive), step, archive=name) == (archive, True)


def wide_zstd(window_log):
    packer = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: window_log})
    return packer.compress(b"text") + packer.flush()


EMPTY_BLOCKS = gzip.compress(b"")[:10] + b"\0\0\0\xff\xff" * 200_000


@pytest.mark.parametrize(
    ("name", "make", "error", "words"),
    [
        (b"gzip, gzip", lambda: gzip.compress(EMPTY_BLOCKS), "protocol", "inner layers"),
        (b"gzip, br", lambda: brotli.compress(EMPTY_BLOCKS, quality=1), "protocol", "inner layers"),
        (b"gzip", lambda: gzip.compress(b"") * 2000, "protocol", "tiny"),
        (b"zstd", lambda: zstd.compress(b"") * 2000, "protocol", "tiny"),
        (b"br, br, br, br", lambda: b"?", "protocol", "more than 3 times"),
        (b"zstd", lambda: wide_zstd(24), "protocol", "8 MiB"),
        (b"br", lambda: b"\x11\x1e", "protocol", "16 MiB"),
        (b"zstd", lambda: zstd.compress(bytes(1 << 20)) * 100, "too_large", "1,100 times"),
    ],
)
def test_a_body_past_a_limit_is_refused_by_name(name, make, error, words):
    with pytest.raises(DecodingError) as refusal:
        for _ in Decoder(encodings_in(name)).feed(make()):
            pass
    assert refusal.value.fault.error == error and words in refusal.value.fault.detail


def test_bodies_just_within_the_limits():
    assert unpack(b"zstd", wide_zstd(23), 99) == (b"text", True)
    assert unpack(b"br", brotli.compress(b"text", lgwin=24), 99) == (b"text", True)
    zeros = bytes(10 << 20)
    assert unpack(b"gzip, gzip", gzip.compress(gzip.compress(zeros)), 99) == (zeros, True)


async def test_few_large_windows_are_open_at_once(serve, crawl, monkeypatch):
    text = HTML.encode() * 50
    bodies = {"whole": text, "long": text * 9, "cut": text}
    windows, most, feed = weakref.WeakSet(), [], Decoder.feed

    def counting(decoder, data):
        windows.add(decoder)
        most.append(len(windows))
        return feed(decoder, data)

    async def site(seen):
        name, packed = b"br" if seen.host % 2 else b"zstd", bodies[seen.path[1:]]
        packed = PACKERS[name](packed)[: -4 if seen.path == "/cut" else None]
        seen.writer.write(page(packed, headers={"Content-Encoding": name.decode()})[:-1])
        while len(web.pages) < len(urls):
            await asyncio.sleep(0.01)
        return await after(0.1, packed[-1:])

    monkeypatch.setattr(Decoder, "feed", counting)
    web = serve(site, hosts=8)
    urls = [web.url(f"/{name}", host) for name in bodies for host in range(8)]
    run = await crawl(urls, DOWNLOAD_MAXSIZE=2 * len(text), RETRY_TIMES=0)
    rows = run.column("error", "bytes", "truncated")
    assert rows[:16] == [(None, len(text), False)] * 8 + [(None, 2 * len(text), True)] * 8
    assert run.column("error")[16:] == ["protocol"] * 8
    assert max(most) in (4, 5)  # four as they come, and maybe one at its end


async def test_held_bodies_that_end_together_are_decoded_one_in_a_turn(serve, crawl, monkeypatch):
    text = HTML.encode() * 2000
    answer = page(brotli.compress(text, quality=1), headers={"Content-Encoding": "br"})
    in_this_turn, counts, decode = [], [], Transfer.decode_held

    def counting(transfer):
        if transfer.is_held_compressed:
            in_this_turn.append(transfer)
            counts.append(len(in_this_turn))
            asyncio.get_running_loop().call_soon(in_this_turn.clear)
        return decode(transfer)

    async def site(seen):
        seen.writer.write(answer[:-1])
        await until(lambda: len(begun) == 12)
        return answer[-1:]

    begun, write = set(), Transfer.write
    monkeypatch.setattr(Transfer, "write", lambda one, data: begun.add(one) or write(one, data))
    monkeypatch.setattr(Transfer, "decode_held", counting)
    web = serve(site, hosts=12, robots=lambda _: page("", 404))
    run = await crawl([web.url("/", host) for host in range(12)])
    assert run.column("error", "bytes") == [(None, len(text))] * 12
    assert counts == [1] * 8  # The other four were decoded as they came.
