"""The check `soft_404`, against sites that answer for missing URLs in different ways."""

import re
from itertools import count

from tests.support.crawling import deadline_after
from tests.support.web import never, page, redirect, span

MENU = "".join(f"<a href=/{word}>Osasto {word}</a>" for word in "abcdefghijklmnopqrstuvwxyz" * 9)
GOODS = ["koivu", "villa", "kuusi", "tammi", "paju", "pellava", "nahka"]
PATHS = ["/", "/shop/real-lamp", "/shop/gone-lamp", "/shop/gone-chair"]
SOFT, FINE = [None, None, "soft_404", "soft_404"], [None] * 4


def shop(text):
    return page(f"<title>Kauppa</title>{MENU}<p>{text}</p><script></script>")


def site_with(missing):
    def site(seen):
        exists = seen.path == "/" or "real" in seen.path
        return shop("Tervetuloa" if seen.path == "/" else "Valaisin") if exists else missing(seen)

    return site


async def test_each_way_of_answering_for_a_missing_url(serve, crawl):
    visits = count()

    def suggesting(seen):
        visit = next(visits)
        return shop(f"Ei mitään täällä. Katso {GOODS[visit % 7] * 2} klo {visit}")

    ways = {
        "the same page": (site_with(lambda seen: shop("Ei mitään")), SOFT),
        "repeats the URL": (site_with(lambda seen: shop(f"Ei sivua {seen.path}")), SOFT),
        "in Chinese": (site_with(lambda seen: shop(f"找不到{seen.path}页面")), SOFT),
        "suggests goods": (site_with(suggesting), SOFT),
        "goes home": (site_with(lambda seen: redirect("/")), SOFT),
        "to a page": (site_with(lambda seen: redirect(f"/real-error?from={seen.path}")), SOFT),
        "moved on purpose": (
            site_with(lambda seen: redirect("/", 301 if "gone" in seen.path else 302)),
            FINE,
        ),
        "true 404s": (
            site_with(lambda seen: redirect("/") if "gone" in seen.path else page(status=404)),
            FINE,
        ),
        "an app shell": (lambda seen: page("<h1>App</h1><script src=/a.js></script>"), FINE),
        "an app's home page everywhere": (lambda seen: shop("Tervetuloa"), FINE),
        "probes fail": (site_with(lambda seen: shop("A") if "gone" in seen.path else None), FINE),
    }
    sites = [site for site, _ in ways.values()]
    web = serve(lambda seen: sites[seen.host](seen), hosts=len(sites))
    urls = [web.url(path, host) for host in range(len(sites)) for path in PATHS]
    errors = iter((await crawl(urls, checks="soft_404")).column("error"))
    found = {name: [next(errors) for _ in PATHS] for name in ways}
    assert found == {name: wanted for name, (_, wanted) in ways.items()}


async def test_probes_are_few_and_keep_the_delay(serve, crawl):
    web = serve(site_with(lambda seen: shop("Ei mitään")))
    urls = [web.url(f"/{n}/gone") for n in range(9)]
    run = await crawl(urls, checks="soft_404", DOWNLOAD_DELAY=0.03)
    assert run.column("error") == ["soft_404"] * 9
    assert len(web.pages) == 9 + 5 + 2  # five folders, one of them twice, and the home page
    assert span(web.pages) > 0.03 * 14


async def test_probes_obey_robots_txt_and_exclude(serve, crawl):
    rules = page("User-agent: *\nDisallow: /a/\nAllow: /a/gone")
    web = serve(lambda seen: shop("Ei mitään"), robots=lambda seen: rules)
    urls = [web.url("/a/gone"), web.url("/b/gone")]
    run = await crawl(urls, checks="soft_404", exclude="/b/(?!gone)")
    assert (run.column("error"), sorted(web.paths)) == ([None, None], ["/a/gone", "/b/gone"])


async def test_a_page_whose_probe_is_cut_off_is_judged_when_the_run_resumes(serve, crawl, tmp_path):
    web = serve(lambda seen: shop("Ei mitään") if "gone" in seen.path else never())
    options = {"checks": "soft_404", "JOBDIR": tmp_path / "job"}
    while_probing = deadline_after(when=lambda: len(web.pages) > 1)
    stopped = await crawl([web.url("/gone")], before=while_probing, **options)
    web.site = site_with(lambda seen: shop("Ei mitään"))
    resumed = await crawl([web.url("/gone")], **options)
    assert stopped.column("error") + resumed.column("error") == ["deadline", "soft_404"]


async def test_an_id_in_the_query_is_probed_and_counts_once_it_is_seen_to_matter(serve, crawl):
    def by_id(missing):
        return lambda seen: shop("<h1>Valaisin</h1>") if seen.path.endswith("=1") else missing

    ways = {
        "/item?id=": (by_id(shop("Ei mitään")), [None, None, "soft_404"]),
        "/index.php?page_id=": (by_id(shop("Not found")), ["soft_404", None, "soft_404"]),
        "/index.php?id=": (by_id(redirect("/")), [None, None, "soft_404"]),
        "/?id=": (by_id(shop("Tervetuloa")), [None] * 3),
        "/about?cid=": (lambda seen: shop("Meistä"), [None] * 3),
    }
    sites = [site for site, _ in ways.values()]

    def site(seen):
        if "?" in seen.path:
            return sites[seen.host](seen)
        return shop("Tervetuloa") if seen.path == "/" else page(status=404)

    web = serve(site, hosts=len(ways))
    urls = [web.url(f"{path}{n}", host) for host, path in enumerate(ways) for n in (5, 1, 6)]
    run = await crawl(urls, checks="soft_404", CONCURRENT_REQUESTS=1)
    assert run.column("error") == [error for _, errors in ways.values() for error in errors]


async def test_a_redirect_home_is_deliberate_where_the_line_expects_it(serve, crawl):
    web = serve(site_with(lambda seen: redirect("/", 301)))
    runs = [await crawl([web.url("/a")], checks="soft_404", expect_url=to) for to in ("/", "/b")]
    assert [run.column("error") for run in runs] == [[None], ["soft_404"]]


async def test_a_number_is_probed_with_a_number_and_the_ending_is_kept(serve, crawl):
    def site(seen):
        is_routed = re.fullmatch(r"/item/\d+\.html", seen.path)
        return shop("Valaisin" if "/7." in seen.path else "Ei") if is_routed else page(status=404)

    web = serve(site)
    run = await crawl([web.url("/item/7.html"), web.url("/item/8.html")], checks="soft_404")
    assert run.column("error") == [None, "soft_404"]


async def test_by_default_only_a_url_that_is_sent_home_is_probed(serve, crawl):
    """Host 0 sends home whatever it lacks. Host 1 has moved one page there."""

    def site(seen):
        if seen.path in ("/", "/real"):
            return page()
        return redirect("/", 301) if seen.host == 0 or seen.path == "/old" else page(status=404)

    web = serve(site, hosts=3)
    urls = [web.url("/old", 0), web.url("/old", 1), web.url("/real", 2)]
    assert (await crawl(urls)).column("error") == ["soft_404", None, None]
    assert len(web.on(2)) == 1
    web.log.clear()
    assert (await crawl(urls, checks="-soft_404")).column("error") == [None] * 3
    assert len(web.pages) == 5
