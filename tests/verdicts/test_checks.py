"""The checks as pure functions. The pages are model-labelled, after what the vendors send."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scrapy.http import Response

from crawlerproj.config.arguments import parse_argument
from crawlerproj.model.exits import UsageError
from crawlerproj.model.fetch import Hop
from crawlerproj.pages.checking import answer_for
from crawlerproj.verdicts.checks.table import CHECKS, DEFAULT_CHECKS, first_failure

PROSE = "<p>" + "The committee met on Tuesday and agreed to repair the harbour wall. " * 4
FORM = "<form method=post><input name=user><input type=password name=pass></form>"
MENU = "".join(f'<a href="/{n}">Department {n}</a>' for n in range(60))


def article(title, more=""):
    return f"<title>{title}</title><h1>{title}</h1>{PROSE * 4}{more}"


def error_of(body, status=200, headers=None, via=None, url="http://shop.test/a"):
    fields = {"Content-Type": "text/html", **(headers or {})}
    response = Response(url, status, fields, body if isinstance(body, bytes) else body.encode())
    fault = first_failure(answer_for(response, (Hop(302, via),) if via else ()), DEFAULT_CHECKS)
    return fault and fault.error


def short(value):
    return str(value)[:40]


@pytest.mark.parametrize(
    ("status", "headers", "body"),
    [
        (403, {"cf-mitigated": "challenge"}, ""),
        (429, {"x-vercel-mitigated": "challenge"}, ""),
        (403, {"x-vercel-mitigated": "deny", "Content-Type": "text/plain"}, "Forbidden"),
        (405, {"x-amzn-waf-action": "captcha"}, ""),
        (202, {"SG-Captcha": "challenge"}, ""),
        (401, {"x-dd-b": "1"}, ""),
        (403, {"Server": "AkamaiGHost"}, "<title>Access Denied</title>"),
        (999, {}, ""),
        (200, {}, '<iframe id=main-iframe src="/_Incapsula_Resource?CWUDNSAI=9">No</iframe>'),
        (200, {}, '<html><script src="/_Incapsula_Resource?SWJIYLWA=5"></script><body></body>'),
        (200, {}, '<title>Dein Browser wird geprüft!</title><script id="anubis_challenge">{}'),
        (503, {}, "<title>Just a moment...</title><script>window._cf_chl_opt={}</script>"),
        (403, {}, "<title>Attention Required! | Cloudflare</title>Sorry, you have been blocked"),
        (200, {}, '<title>Client Challenge</title><script src="/_fs-ch-1T1/script.js"></script>'),
        (200, {}, '<div id="sec-if-cpt-container"></div><script src="/x"></script>'),
        (429, {}, '<script>window.KPSDK={}</script><script src="/14/2d/ips.js?KP_UIDz=1">'),
        (307, {}, "<title>You are being redirected...</title><script>sucuri_cloudproxy_js=''"),
        (200, {}, '<title>Amazon.de</title><form action="/errors/validateCaptcha"></form>'),
        (200, {}, "<title>Request Rejected</title>Your support ID is: 123"),
        (200, {}, "<title>One moment, please...</title>Your request is being verified..."),
        (200, {}, '<title>Bot Verification</title><form><div class="g-recaptcha"></div></form>'),
        (200, {}, "<title>Shop</title><p>Verifying you are human.<script src=/c.js></script>"),
        (200, {}, '<script>window["bobcmn"]="1011"</script><noscript>Enable JavaScript</noscript>'),
        (200, {}, f'<script>{"a=1;" * 900}</script><iframe src="/_Incapsula_Resource?S=3">'),
        (200, {}, "<body>Request unsuccessful. Incapsula incident ID: 14-59"),
        (403, {}, "<title>Access denied</title><span>Error code 1020</span>"),
        (200, {}, "<title>Oh noes!</title>Access Denied<footer>Protected by Anubis</footer>"),
        (403, {}, "<title>Shop</title><p>Please verify that you are a human."),
    ],
    ids=short,
)
def test_walls(status, headers, body):
    assert error_of(body, status, headers) == "bot_wall"


@pytest.mark.parametrize(
    ("status", "headers", "body"),
    [
        (200, {"x-datadome": "protected", "x-iinfo": "1", "x-dd-b": "3"}, article("Shop")),
        (403, {"Server": "cloudflare"}, "<title>403 Forbidden</title>"),
        (404, {"Server": "AkamaiGHost"}, "<title>Not Found</title>"),
        (522, {"Server": "cloudflare"}, "<title>shop.test | 522: Connection timed out</title>"),
        (429, {}, "<title>Access denied | a.test used Cloudflare to restrict</title>Error 1015"),
        (502, {}, '<iframe src="/_Incapsula_Resource?CWUDNSAI=20"></iframe>'),
        (503, {}, '<title>Back soon</title><div class="g-recaptcha"></div>'),
        (200, {}, '<title>App</title><div id=root></div><script src="/_Incapsula_Resource?S=1">'),
        (200, {}, '<script src="/cdn-cgi/challenge-platform/scripts/jsd/main.js"></script>'),
        (200, {}, '<title>Contact</title><form><textarea></textarea><div class="g-recaptcha">'),
        (200, {}, article("Just a moment...", "<code>window._cf_chl_opt</code><script></script>")),
        (200, {}, article("Are you a robot?", '<div class="g-recaptcha"></div>')),
        (200, {}, "<title>News</title><form><input name=mail>Confirm you are human<script>"),
        (200, {}, '<title>Captcha demo</title><form><input name=a><div class="g-recaptcha">'),
        (200, {}, article("Request Rejected", "Find the support ID in the log.")),
        (200, {}, article("This domain is for sale")),
        (200, {}, article("Sex.com is for sale")),
        (200, {}, article("Recipes", "<p>This domain is for sale! <a href=/>Buy this domain</a>")),
        (200, {}, "<title>Notes</title><p>I wondered whether this domain is for sale."),
        (200, {}, "<title>Cottage</title><h1>This house is for sale</h1><a>Make an offer</a>"),
        (200, {}, "<title>Domaine à vendre</title><h1>Domaine viticole à vendre</h1>"),
        (200, {}, "<title>Example Domain</title><p>This domain is for use in examples."),
        (200, {}, '<title>Links</title><a href="https://sedoparking.com/">Parking</a>'),
        (200, {}, f"<title>Domains for sale | Market</title>{MENU}<a>Buy this domain</a>"),
        (200, {}, "<title>Shop</title><p>Hello<div hidden>This domain is for sale!</div>"),
        (200, {}, '<title>Shop</title><div style="display: none"><p>This domain is for sale!'),
        (200, {"Content-Type": "text/plain"}, "This domain is for sale. window._cf_chl_opt"),
    ],
    ids=short,
)
def test_look_alikes(status, headers, body):
    assert error_of(body, status, headers) is None


@pytest.mark.parametrize(
    "body",
    [
        '<script>window.onload=function(){window.location.href="/lander"}</script>',
        '<script>window.LANDER_SYSTEM="PW"</script><div id="root"></div>',
        '<!doctype html><html data-adblockkey="MFww_x"><title>shop.test</title>',
        '<div id=partner></div><script src="//sedoparking.com/frmpark/shop.test/park.js"></script>',
        f"<title>shop.test is for sale</title>{MENU}{PROSE * 30}",
        f"<title>Shoes.com is for sale | HugeDomains</title>{MENU}{PROSE * 30}",
        "<title>Parked Domain name on Hostinger DNS system</title>",
        "<title>Welcome</title><h1>The domain name</h1><h2>shoes.test</h2><p>is for sale!",
        f"<title>shoes.test</title><p>This domain may be for sale.{PROSE * 4}<a>Buy this domain",
        f"<title>shop.test</title><style>{'a{}' * 7000}</style><img src=//sedoparking.com/a>",
        "<title>shop.test</title><p>The owner of shop.test is offering it for sale for 9 USD!",
        "<p>This domain has expired. Is it yours?",
        "<title>Willkommen</title><h1>Diese Domain steht zum Verkauf!</h1>",
        "<h1>Ce nom de domaine est &agrave; vendre</h1>",
        "<title>Hola</title><h1>¡Este dominio está en venta!</h1>",
        "<h1>Die Domain „schuh.test“ steht ab sofort zum Verkauf</h1>",
        "<p>Diese neue Domain wurde im Kundenauftrag registriert.",
        "<h1>Deze domeinnaam is te koop</h1>",
        "<meta charset=windows-1251><title>Домен продаётся</title>".encode("cp1251"),
        "<h1>该域名正在出售中</h1>",
        "<h1>このドメインは販売中です</h1>",
    ],
    ids=short,
)
def test_parking_pages(body):
    assert error_of(body) == "parked"


@pytest.mark.parametrize(
    ("via", "error"),
    [("http://shoes.test/", "parked"), ("http://short.test/x", "bot_wall"), (None, "bot_wall")],
)
def test_a_domain_that_redirects_to_its_own_listing_is_parked_even_behind_a_wall(via, error):
    url = "https://forsale.godaddy.com/forsale/shoes.test"
    assert error_of("", 403, {"Server": "AkamaiGHost"}, via, url) == error


@pytest.mark.parametrize(
    ("first", "last", "body", "is_wall"),
    [
        ("/orders", "/login?next=%2Forders", "", True),
        ("/orders", "/users/sign_in", MENU + FORM, True),
        ("/", "/wp-login.php", FORM, True),
        ("/orders", "/login", '<div id="root"></div><script></script>', True),
        ("/orders", "/konto", f"<title>Anmelden | Laden</title>{MENU}{FORM}", True),
        ("/orders", "/?r=%2Forders", FORM, True),
        ("/orders", "/mewngofnodi", FORM, True),
        ("/wiki/A", "/index.php?title=Special:UserLogin&returnto=A", "", True),
        ("/doc", "https://accounts.google.com/v3/signin/identifier", "", True),
        ("/app", "https://id.b.test/oauth2/authorize?client_id=1", "<input name=username>", True),
        ("/watch", "https://consent.youtube.com/m?continue=x", "", True),
        ("/news/a", "/zustimmung?url=https%3A%2F%2Fa.test%2Fnews%2Fa", PROSE * 9, True),
        ("/news/a", "/consent/tcf/news/a", "", True),
        ("/news/a", "/consent", "<title>Before you continue</title><button>Accept</button>", True),
        ("/orders", "/ucp.php?mode=login", MENU + FORM, True),
        ("/join", "/account/register", FORM, False),
        ("/old", "/cookie-consent", article("Policy", "<button>Accept cookies</button>"), False),
        ("/login", "/accounts/login/", FORM, False),
        ("/signin", "https://login.microsoftonline.com/x", FORM, False),
        ("/", "/en/", f"<title>Log in or sign up</title>{FORM}", False),
        ("/old", "/", article("Home", FORM), False),
        ("/old", "/?from=/old", article("Home", FORM), False),
        ("/old", "/forum", f"<title>Forum</title>{MENU}{FORM}", False),
        ("/old", "/blog/login-forms", article("Better login forms", FORM), False),
        ("/old", "/docs/auth/login", article("Login | Manual"), False),
        ("/old", "/docs/auth/login", "<article>" + article("Login | Manual", FORM), False),
        ("/old", "/ethics/consent", article("Consent", "<form></form>"), False),
        ("/old", "/new?next=1", article("News"), False),
    ],
    ids=short,
)
def test_redirects_to_sign_in_and_consent_pages(first, last, body, is_wall):
    last = last if "://" in last else f"https://a.test{last}"
    error = error_of(body, via=f"http://a.test{first}", url=last)
    assert error == ("login_wall" if is_wall else None)


FRAME = f"<nav>{MENU}</nav><div class='cookie-banner'>{PROSE * 3}</div><footer>{PROSE * 3}</footer>"
CRASH = "<br />\n<b>Fatal error</b>:  Uncaught Error: f() in /www/a.php:3\n" + "#1 /www/b.php " * 90


@pytest.mark.parametrize(
    "body",
    [
        f"<title>404 - Page not found | Shop</title>{FRAME}<h1>Oh dear</h1><p>Try the search.",
        f"<title>Shop</title>{FRAME}<h1><span>Oops!</span> That page can&#8217;t be found.</h1>",
        f"<title>Shop</title><h1>Shop</h1>{FRAME}<h2>Error 404: Not Found</h2>",
        f"<title>Shop</title>{FRAME}<h1>404</h1><p>Sorry, we couldn't find that page.",
        "<title>Shop</title><p>The page you requested does not exist. Try another.",
        "<title>Error 404</title>",
        "File not found.",
        f"<title>Shop</title><h1>Shop</h1>{FRAME}<div>Sorry, this page does not exist.</div>",
        "<html>Apache is functioning normally</html>",
        "Connection failed: Access denied for user 'shop'@'localhost'",
        "<title>Seite nicht gefunden – Laden</title>",
        f"<title>Boutique</title>{FRAME}<h1>Page non trouv&eacute;e</h1>",
        f"<meta charset=windows-1251>{FRAME}<h1>Страница не найдена</h1>".encode("cp1251"),
        "<title>404 页面不存在_商店</title>",
        "<h1>お探しのページは見つかりませんでした。</h1>",
        "<title>Account Suspended</title><p>Contact your hosting provider.",
        "<title>Access Denied</title><h1>This site is currently suspended</h1>",
        "<title>Welcome to nginx!</title><h1>Welcome to nginx!</h1><p>It runs.",
        "<html><body><h1>It works!</h1></body></html>",
        f"<title>Apache2 Ubuntu Default Page: It works</title><p>default welcome page{PROSE * 9}",
        "<title>IIS Windows Server</title><img src=iisstart.png>",
        "<title>Domain Default page</title><script src=/sdk.js></script>",
        "<title>Database Error</title><h1>Error establishing a database connection</h1>",
        "<title>WordPress &rsaquo; Error</title><p>There has been a critical error.",
        f"<title>KeyError at /a</title><th>Django Version:</th><pre>{PROSE * 9}",
        f"<title>Runtime Error</title><h1>Server Error in '/' Application.<hr></h1>{PROSE * 9}",
        CRASH,
        f"<title>Shop</title>{FRAME}<div>{CRASH}",
        "\nParse error: syntax error, unexpected '}' in /www/a.php on line 3\n",
    ],
    ids=short,
)
def test_error_pages(body):
    assert error_of(body) == "error_page"
    assert error_of(body, 404) is None


@pytest.mark.parametrize(
    "body",
    [
        article("Page not found"),
        article("Welcome to nginx!"),
        article("404 Not Found | Glossary"),
        article("Shop", CRASH),
        f"<title>Help</title><h1>Help</h1><p>You may see:<pre>{CRASH}</pre>",
        "<title>Page not found - a poem</title><h1>Page not found - a poem</h1><p>Roses are red.",
        "<title>How to fix 404 Not Found</title><p>Mend the link.",
        "<title>404 | Rooms</title><h1>404</h1><p>A double room with a view of the harbour.",
        "<title>Search</title><h1>Nothing found</h1><p>No results.",
        f"<title>API</title>{FRAME}<h1>Errors</h1><h2>Not Found</h2><p>The id is unknown.",
        "<title>App</title><h1>Orders</h1><div hidden><h1>Page not found</h1></div>",
        "<title>App</title><template><h1>Page not found</h1></template><div id=root></div>",
        "<title>Status</title>OK",
        "<title>Search</title><h1>Search</h1><p>Not found.",
        f"<title>Shop</title>{FRAME}<h1>Your orders</h1><p>File not found.",
        "<title>It works</title><h1>It works!</h1><p>Our new bicycle pump is on sale.",
        "",
    ],
    ids=short,
)
def test_articles_short_pages_and_empty_answers_are_no_error_pages(body):
    assert error_of(body) is None


PIECES = ["<title>", "</title>", "domain", "<script", "<!--", "&#" + "9" * 5000, "<a ", ">", "é"]


@given(st.lists(st.sampled_from(PIECES)).map("".join), st.sampled_from([200, 403]))
def test_any_markup_can_be_checked(body, status):
    assert error_of(body, status, via="http://[::1]/%", url="http://a.test/x?%=;") is None


@pytest.mark.parametrize(
    ("typed", "chosen"),
    [
        ("", DEFAULT_CHECKS),
        ("noindex, -parked", DEFAULT_CHECKS - {"parked"} | {"noindex"}),
        ("-soft_404", {"parked", "bot_wall", "login_wall", "error_page", "wrong_type"}),
        ("none", set()),
        (["None", "soft_404"], {"soft_404"}),
        ("soft_404,none", set()),
        (",".join(CHECKS), set(CHECKS)),
    ],
)
def test_the_argument_adds_and_drops_checks(typed, chosen):
    assert parse_argument("checks", typed) == chosen


def test_an_unknown_check_is_refused_with_the_names_of_the_others():
    with pytest.raises(UsageError, match=r"soft_404.*not 'soft404'"):
        parse_argument("checks", "soft404")
