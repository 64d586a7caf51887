"""scrapy-playwright, set up as its README says, works for an ordinary spider."""

from tests.support.crawling import SCRAPY
from tests.support.web import page

SPIDER = """
import scrapy
from scrapy_playwright.page import PageMethod

HANDLER = "scrapy_playwright.handler.ScrapyPlaywrightDownloadHandler"


class Clicking(scrapy.Spider):
    name = "clicking"
    custom_settings = {"DOWNLOAD_HANDLERS": {"http": HANDLER, "https": HANDLER}}

    async def start(self):
        yield scrapy.Request(self.url + "a")
        click = PageMethod("click", "button")
        meta = {"playwright": True, "playwright_page_methods": [click]}
        yield scrapy.Request(self.url + "b", meta=meta)

    def parse(self, response):
        yield {"title": response.css("title::text").get()}
"""


def test_requests_with_and_without_the_browser(browser, serve, launch, tmp_path):
    web = serve(
        lambda _: page("<title>plain</title><button onclick='document.title=7'>go</button>")
    )
    (spider := tmp_path / "clicking.py").write_text(SPIDER)
    run = launch(
        command=[SCRAPY, "runspider", spider],
        url=web.url(),
        PLAYWRIGHT_LAUNCH_OPTIONS={"executable_path": str(browser)},
    ).wait()
    assert (run.code, sorted(run.column("title"))) == (0, ["7", "plain"]), run.stderr
