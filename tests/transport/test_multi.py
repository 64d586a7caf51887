"""The multi handle, by epoll and by the class of pycurl that other systems use."""

import asyncio

import pycurl
import pytest

from crawlerproj.transport.multi import new_multi
from tests.support.web import free_port


@pytest.fixture(params=[new_multi, pycurl.AsyncCurlMulti])
def multi(request):
    return request.param()


def handle(url, milliseconds=20_000):
    curl = pycurl.Curl()
    curl.setopt(pycurl.URL, url)
    curl.setopt(pycurl.WRITEFUNCTION, len)
    curl.setopt(pycurl.TIMEOUT_MS, milliseconds)
    return curl


async def test_each_transfer_ends_by_its_answer_its_error_or_its_own_timeout(serve, multi):
    web = serve()
    patient = multi.add_handle(handle(web.url("/hang")))
    handles = [handle(web.url("/hang"), limit) for limit in (300, 50, 150)]
    handles += [handle(f"http://127.0.0.1:{free_port()}/"), handle(web.url())]
    *errors, answered = await asyncio.gather(
        *map(multi.add_handle, handles), return_exceptions=True
    )
    codes = [error.args[0] for error in errors]
    assert codes == [pycurl.E_OPERATION_TIMEDOUT] * 3 + [pycurl.E_COULDNT_CONNECT]
    assert answered.getinfo(pycurl.RESPONSE_CODE) == 200 and not patient.done()
    await multi.aclose()
    assert patient.cancelled()


async def test_a_handle_that_was_removed_halfway_can_be_used_again(serve, multi):
    web = serve()
    curl = handle(web.url("/hang"))
    abandoned = multi.add_handle(curl)
    while not web.log:
        await asyncio.sleep(0.01)
    multi.remove_handle(curl)
    await asyncio.sleep(0)
    curl.setopt(pycurl.URL, web.url())
    await multi.add_handle(curl)
    assert abandoned.cancelled() and curl.getinfo(pycurl.RESPONSE_CODE) == 200
    await multi.aclose()
