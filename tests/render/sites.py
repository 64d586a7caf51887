"""Pages with scripts."""

from tests.support.web import page

WORDS = "<p>" + "Words that need no script. " * 20
# It asks for /spinning as it begins.
SPIN = page("<script src=/spinning></script><script>while (true);</script>")


class Impatient:
    """A middleware. A short DOWNLOAD_TIMEOUT would fail the other pages on a busy machine."""

    def process_request(self, request):
        if request.url.endswith("/endless"):
            request.meta["download_timeout"] = 1


IMPATIENT = {f"{__name__}.Impatient": 1}


def app(script, markup="", **response):
    """A shell. Its script can call `show(text)` to set the title."""
    show = "const show = (text) => (document.title = text);"
    return page(
        f"<title>Loading</title><body>Wait{markup}<script>{show}{script}</script>", **response
    )


def site(pages):
    """As a dict of paths, but an answer may be a function of the request."""

    def answer(request):
        found = pages.get(request.path, page(status=404))
        return found(request) if callable(found) else found

    return answer


def by_path(run, *columns):
    paths = ("/" + url.split("/", 3)[3] for url in run.column("url"))
    return dict(zip(paths, run.column(*columns), strict=True))
