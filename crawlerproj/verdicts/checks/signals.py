"""The pages that a maker's product sends in place of a site's own, and the one matcher for them.

`bot_wall`, `parked` and `error_page` each decide cheaply whether a page deserves a closer look,
and then pass their signals to `find_signal`. To recognise another page, add a line to `SIGNALS`.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple

from crawlerproj.verdicts.checks.answer import Answer

_ANY = 1 << 30
_LINK_TAG = re.compile(r"<a\s[^>]*+")


class Signal(NamedTuple):
    """A page matches if it meets every condition that is set. Patterns are in lower case."""

    check: str
    name: str  # It names the maker, or the page.
    # This pattern matches the whole title without its last punctuation. `code` overrules it.
    title: str = ""
    says: str = ""  # This pattern matches any part of the visible text.
    code: bytes = b""  # The page holds this markup, and neither shows it nor only links to it.
    largest: int = _ANY  # This is in bytes; see `find_signal`.
    # A page with more characters than these is an article on the subject.
    most_text: int = _ANY
    most_prose: int = _ANY  # It does not apply to an error status, which no article has.


def _challenge(vendor: str, code: bytes, largest: int) -> Signal:
    # The wordiest challenges explain themselves in 1,500 characters.
    return Signal("bot_wall", vendor, code=code, largest=largest, most_text=2500)


def _block_page(vendor: str, title: str, says: str) -> Signal:
    return Signal("bot_wall", vendor, title, says, most_prose=700)


def _lander(vendor: str, code: bytes, largest: int) -> Signal:
    return Signal("parked", vendor, code=code, largest=largest, most_prose=800)


def _error(name: str, title: str, says: str = "", most_text: int = 900) -> Signal:
    # A short page that needs its words to be recognised has a common title, such as "Welcome".
    largest = 16_000 if says and most_text < 1000 else _ANY
    return Signal("error_page", name, title, says, largest=largest, most_text=most_text)


SIGNALS = (
    _challenge("Anubis", b'id="anubis_challenge"', 16_000),
    _challenge("Anubis", b"/.within.website/x/cmd/anubis/", 8_000),
    _challenge("Cloudflare", b"window._cf_chl_opt", 8_000),
    _challenge("Cloudflare", b"cf-browser-verification", 0),
    _challenge("Cloudflare", b"/orchestrate/chl_page/", 0),
    _challenge("AWS WAF", b"window.gokuProps", 4_000),
    _challenge("AWS WAF", b".captcha.awswaf.com/", 0),
    _challenge("Akamai", b"sec-if-cpt-container", 8_000),
    _challenge("Akamai", b"/_sec/cp_challenge/", 0),
    _challenge("Akamai", b"/_sec/verify?provider=", 4_000),
    _challenge("DataDome", b"captcha-delivery.com/c.js", 2_000),
    _challenge("DataDome", b"captcha-delivery.com/i.js", 2_000),
    _challenge("DataDome", b"captcha-delivery.com/captcha/", 4_000),
    _challenge("HUMAN", b'id="px-captcha"', 8_000),
    _challenge("HUMAN", b"captcha.px-cdn.net/", 0),
    _challenge("HUMAN", b'content="px-captcha"', 0),
    _challenge("Kasada", b"/ips.js?", 1_500),
    _challenge("Fastly", b"/_fs-ch-", 0),
    _challenge("Sucuri", b"sucuri_cloudproxy_js", 4_000),
    _challenge("SiteGround", b"/.well-known/sgcaptcha/", 1_000),
    _challenge("DDoS-Guard", b"/.well-known/ddos-guard/js-challenge", 4_000),
    _challenge("Imunify360", b"wsidchk", 0),
    _challenge("Amazon", b"/errors/validateCaptcha", 8_000),
    _challenge("Amazon", b"api-services-support@amazon.com", 0),
    _challenge("F5", b'window["bobcmn"]', 16_000),
    _challenge("Google", b"/recaptcha/challengepage", 0),
    _challenge("Qrator", b"/__qrator/qauth", 1_000),
    _challenge("Alibaba", b"_____tmd_____/punish", 4_000),
    _challenge("LiteSpeed", b"/.lsrecap/recaptcha", 4_000),
    _challenge("Bunny", b"/.bunny-shield/assets/shield-challenge", 4_000),
    _challenge("Hostinger", b"/hcdn-cgi/jschallenge", 0),
    _challenge("testcookie", b"slowAES.decrypt(", 2_000),
    _block_page(
        "Cloudflare", r"attention required! \| cloudflare", "blocked|security check|captcha"
    ),
    _block_page("Cloudflare", r"access denied \| .* used cloudflare .*", r"10[012][^5]|banned"),
    _block_page("Cloudflare", "access denied", r"error code:? 10(?:0[5-9]|10|20)"),
    _block_page("Akamai", "access denied", r"reference #\d+\.[0-9a-f]+\."),
    _block_page("CloudFront", "error: the request could not be satisfied", "request blocked"),
    _block_page("Imperva", "pardon our interruption", "you were a bot|your browser"),
    _block_page("HUMAN", "access to this page has been denied", "automation|human|captcha"),
    _block_page("Vercel", "vercel security checkpoint", ""),
    _block_page("F5", "request rejected", "support id"),
    _block_page("Sucuri", "sucuri website firewall - access denied", "block"),
    _block_page("Wordfence", "your access to this site has been limited.*", "wordfence"),
    _block_page("ModSecurity", "not acceptable", "mod_security"),
    _block_page("Imunify360", "one moment, please", "request is being verified"),
    _block_page("DDoS-Guard", "ddos-guard", "checking your browser"),
    _block_page("Radware", "(?:radware|shieldsquare) .*(?:captcha|block).*", ""),
    _block_page("Anubis", "making sure you.re not a bot|oh noes", "anubis"),
    _block_page("Reddit", "blocked", "whoa there, pardner"),
    _lander("Sedo", b"sedoparking.com", 64_000),
    _lander("Google's ads for domains", b"/adsense/domains/caf.js", 64_000),
    _lander("ParkingCrew", b"parkingcrew.net/", 8_000),
    _lander("GoDaddy", b"wsimg.com/parking-lander/", 4_000),
    _lander("GoDaddy", b"window.LANDER_SYSTEM", 4_000),
    _lander("Bodis", b'window.park = "ey', 4_000),
    _lander("ParkLogic", b".parklogic.com/", 8_000),
    _lander("Above.com", b".abovedomains.com/", 4_000),
    _lander("Above.com", b"tr_uuid=", 2_000),
    _lander("Skenzo", b"cdn-fileserver.com/bping.php", 4_000),
    _error("nginx's default page", r"welcome to (?:nginx|openresty|tengine)(?: on [\w ]+)?"),
    _error("Apache's default page", r"apache2 \w+ default page(?:: it works)?"),
    _error("Apache's default page", r"apache2 \w+ default page.*", "default welcome page", 5000),
    _error("Apache's default page", ".*", r"\Ait works!\Z"),
    _error(
        "a web server's test page",
        r"(?:apache )?http server test page(?: powered by.*)?"
        r"|test page for the (?:apache |nginx )?(?:http|web) server(?: on .*)?",
        most_text=3000,
    ),
    _error("IIS's default page", r"iis windows(?: server)?|iis[78](?:\.5)?"),
    _error("IIS's default page", "microsoft internet information services 8"),
    _error("lighttpd's default page", "welcome page", r"placeholder page\nthe owner of", 4000),
    _error("Caddy's default page", "caddy works", most_text=3000),
    _error("Tomcat's default page", r"apache tomcat(?:/[\d.]+)?", "setup tomcat succ", 3000),
    _error("Tomcat's default page", r"apache tomcat/[\d.]+", "successfully installed", 3000),
    _error("Django's default page", "the install worked successfully! congratulations"),
    _error("Rails's default page", "ruby on rails", "you.re on rails", 1000),
    _error("Azure's default page", "microsoft azure app service - welcome", most_text=2000),
    _error("cPanel's default page", "default web ?site page", most_text=2000),
    _error("Plesk's default page", "(?:domain|web server.s) default page", most_text=3000),
    _error("Plesk's default page", "default (?:parallels )?plesk (?:panel )?page", most_text=3000),
    _error("ISPConfig's default page", "welcome", "the default index page of your website"),
    _error("DirectAdmin's default page", "", r"\A(?:apache|webserver) is functioning normally\Z"),
    _error("aaPanel's default page", "恭喜，站点创建成功！|没有找到站点"),
    _error("Hestia's default page", "success", "your new web server is ready to use"),
    _error(
        "a WordPress error", "wordpress › (?:erro(?:re?)?|fehler|erreur|fout|ошибка|installation)"
    ),
    _error(
        "a Django traceback", r"(?:\w+|page not found) at /.*", "django version:|debug = true", _ANY
    ),
    _error("a Werkzeug traceback", r".* // werkzeug debugger", "traceback", _ANY),
    _error("a Rails error", "action controller: exception caught", most_text=_ANY),
    _error("a Tomcat error", r"http status [45]\d\d [-–] .*", "apache tomcat/", _ANY),
    _error("an ASP.NET error", ".*", r"\Aserver error in '[^']*' application\.\n", _ANY),
    _error("a Spring error", "", r"\Awhitelabel error page\nthis application has no", _ANY),
)

# What a title or a heading of `error_page` says, whoever made the page.
_THE_PAGE = (
    r"(?:(?:the|this|that|your) )?(?:requested )?(?:(?:web ?)?page|file|url|document|resource"
    r"|article|post|product|object|(?:web ?)?site)(?: (?:that )?you(?:.re| are| were|.ve)?"
    r" (?:looking for|requested|(?:trying|tried) to \w+))?"
)
MESSAGES = {
    "not found, in English": (
        rf"(?:{_THE_PAGE} (?:was |is )?)?not found(?: on this server)?|no such page"
        rf"|{_THE_PAGE} (?:(?:can.?t|can ?not|could ?n.t|could not) be found"
        r"|(?:does ?n.t|does not) exist(?: any ?more)?|no longer exists"
        r"|is(?: no longer| not|n.t) available)"
        rf"|we (?:can.?t|can ?not|could ?n.t|could not) (?:seem to )?find {_THE_PAGE}"
    ),
    "not found, in other languages": (
        r"(?:(?:die|diese) )?(?:(?:angeforderte|gesuchte|gewünschte) )?seite (?:(?:wurde |konnte )?"
        r"(?:leider )?nicht gefunden(?: werden)?|existiert (?:leider )?nicht(?: mehr)?)"
        r"|nicht gefunden"
        r"|(?:la |cette )?page (?:demandée )?(?:(?:est )?introuvable|non trouvée|n.existe pas)"
        r"|(?:la |esta )?p[aá]gina (?:no encontrada|no existe|não (?:foi )?encontrada|não existe"
        r"|non trovata|non esiste|niet gevonden)|no se (?:ha encontrado|encontró) la página"
        r"|sidan (?:kunde inte hittas|hittades inte|finns inte)|siden (?:blev ikke fundet"
        r"|ble ikke funnet|finnes ikke|findes ikke)|fant ikke siden|sivua ei löy(?:dy|tynyt)"
        r"|strona nie (?:została znaleziona|istnieje)|nie znaleziono strony"
        r"|stránka (?:nenalezena|nebyla nalezena|nenájdená|sa nenašla)"
        r"|(?:az )?oldal nem található|nincs ilyen oldal|pagin[aă] (?:inexistentă|negăsită"
        r"|nu a fost găsită)|sayfa bulunamad[ıi]|η σελίδα δεν? βρέθηκε"
        r"|(?:запрашиваемая )?страница не (?:найдена|существует)|сторінк[ау] не знайден[ао]"
        r"|(?:お探しの)?ページ[がは]見つかりません(?:でした)?|페이지를 찾을 수 없습니다"
        r"|(?:您访问的|该)?(?:页面|頁面|网页|網頁)(?:不存在|未找到|没有找到|沒有找到)|找不到(?:页面|頁面|网页|網頁)"
        r"|الصفحة غير موجودة|(?:تعذر|لم يتم) العثور على الصفحة|ה?(?:דף|עמוד) לא (?:נמצא|קיים)"
        r"|không tìm thấy trang(?: nào)?|(?:ha)?laman tidak ditemukan|ไม่พบหน้า(?:นี้|ที่ต้องการ)?"
    ),
    "suspended": (
        r"(?:this |your )?(?:hosting )?(?:account|(?:web ?)?site|domain)"
        r" (?:is |has been )?(?:currently |temporarily )?suspended"
        r"|cuenta suspendida|conta suspensa|compte suspendu|account sospeso"
        r"|(?:сайт|аккаунт|хостинг) (?:заблокирован|приостановлен)"
    ),
    "crashed": (
        r"internal server error|bad gateway|gateway time-?out|service (?:temporarily )?unavailable"
        r"|error establishing a (?:database|redis) connection|a database error occurred"
        r"|there has been a critical error on (?:this|your) website"  # WordPress
        r"|the website encountered an unexpected error"  # Drupal
        r"|there has been an error processing your request"  # Magento
        r"|we.re sorry, but something went wrong|whoops, looks like something went wrong"
        r"|application error: a (?:client|server)-side exception has occurred.*"  # Next.js
        r"|connection failed: (?:sqlstate|access denied for user|too many connections).*"
        r"|no input file specified"  # PHP as CGI
    ),
}


def signals_of(check: str) -> tuple[Signal, ...]:
    return tuple(signal for signal in SIGNALS if signal.check == check)


def plain_title(answer: Answer) -> str:
    """Returns the page's title in the form that `Signal.title` describes."""
    return answer.title[:200].lower().rstrip(".…!? ")


def find_signal(signals: Iterable[Signal], answer: Answer, size: int = 0) -> Signal | None:
    """Returns the first signal that matches. Those whose `largest` is under `size` are skipped."""
    title = plain_title(answer)
    for signal in signals:
        if size > signal.largest:
            continue
        is_named = signal.code in answer.body if signal.code else re.fullmatch(signal.title, title)
        if is_named and _text_fits(signal, answer):
            return signal
    return None


def _text_fits(signal: Signal, answer: Answer) -> bool:
    text = answer.text
    if len(text) > signal.most_text or not re.search(signal.says, text):
        return False
    if answer.is_success and answer.prose > signal.most_prose:
        return False
    if not signal.code:
        return True
    code = signal.code.decode().lower()
    if code in text or "<article" in answer.markup:
        return False
    return code in _LINK_TAG.sub("", answer.markup)
