"""`login_wall`: the URL redirects to a sign-in or consent page.

No one sign is enough: many good pages have a password field, and articles are called "Login".
"""

import re
from functools import lru_cache
from urllib.parse import parse_qsl, unquote, urlsplit

from crawlerproj.verdicts.checks.addresses import plain_path, site_name
from crawlerproj.verdicts.checks.answer import Answer

_PROVIDER = re.compile(
    r"https?://(?:accounts\.google\.com/|login\.(?:microsoftonline|live|yahoo|salesforce)\.com/"
    r"|(?:idmsa|appleid)\.apple\.com/(?:IDMSWebAuth|auth|sign)|id\.atlassian\.com/login"
    r"|[^/]+\.cloudflareaccess\.com/|[^/]+/cdn-cgi/access/login|[^/]+\.linkedin\.com/authwall"
    r"|vercel\.com/(?:login|sso)|[^/]+\.b2clogin\.com/|[^/]+\.amazoncognito\.com/login)"
)
_SIGN_IN_HOST = re.compile(r"(?:log[io]n|signin|sso|auth|idp?|sts|adfs|cas|accounts?|passport)\.")
_SIGN_IN_NAME = re.compile(
    r"(?:(?:wp|user|account|member|customer|service|sso|special:user)[-_]?)?"
    r"(?:log[-_]?[io]n|sign[-_]?[io]n)(?:[-_]?(?:form|page|required))?|authwall"
    r"|anmelden|anmeldung|einloggen|connexion|se-connecter|identification|iniciar[-_]?sesi[oó]n"
    r"|acceso|ingresar|entrar|accedi|inloggen|logga-in|logg-inn|log-ind|kirjaudu|kirjautuminen"
    r"|logowanie|zaloguj|prihlaseni|belepes|bejelentkezes|giris|vhod|вход|dang-nhap|masuk"
)
_SIGN_IN_STEP = re.compile(
    r"auth|authori[sz]e|authenticate|oauth2?|openid(?:-connect)?|sso|saml2?|idp|cas|adfs|sessions?"
    r"|password"
)
_SIGN_UP_NAME = re.compile(r"sign[-_]?up|regist\w+|join|create[-_]?account|subscribe")
_NAMING_PARAMETERS = ("title", "action", "do", "page", "route", "mode")
_SIGN_IN = (
    r"(?:please )?(?:log|sign)[ -]?[io]n|authenticat(?:e|ion required)|anmelden|anmeldung|einloggen"
    r"|connexion|se connecter|connectez-vous|identifiez-vous|inici(?:ar|a|o de) sesi[oó]n|acceder"
    r"|iniciar sessão|entrar|fazer login|accedi|inloggen|aanmelden|logga in|logg inn|log ind"
    r"|kirjaudu(?: sisään)?|zaloguj się|logowanie|přihlášení|bejelentkezés|giriş(?: yap)?|вход"
    r"|войти|авторизация|вхід|увійти|σύνδεση|ログイン|サインイン|登录|登入|로그인|تسجيل الدخول"
    r"|התחברות|đăng nhập|masuk|เข้าสู่ระบบ"
)
_SIGN_IN_TITLE = re.compile(
    rf"(?:\S+ ){{0,2}}(?:{_SIGN_IN})(?: required| page| (?:to|or|with|bei|à|en|в)(?: \S+){{1,4}})?"
)
_TITLE_PARTS = re.compile(r" [-–—/] |\s?[|·•‹›»«｜]\s?|: ")
_PASSWORD = re.compile(r"""<input\b[^<>]{0,500}\btype\s*=\s*["']?password""")
_USER_NAME = re.compile(
    r"""<input\b[^<>]{0,500}["'=]"""
    r"""(?:e-?mail|user_?(?:name)?|login|identifier)\b"""
)

_CONSENT_HOST = re.compile(r"(?:consent|guce|myprivacy|cookiewall)\.[^.]+\.")
_CONSENT_NAME = re.compile(
    r"(?:(?:cookies?|gdpr|privacy|collect)[-_]?)?consent(?:-[a-z]-?)?|consentement|consenso"
    r"|consentimiento|(?:cookie|privacy)[-_]?(?:wall|gate|muur)|accept[-_]?cookies|cookieabsent"
    r"|zustimmung|einwilligung|toestemming|samtycke"
)
_CONSENT_TITLE = re.compile(
    r"before you continue|bevor (?:sie|du) (?:zu|fortf)|avant d.accéder|avant de continuer"
    r"|antes de (?:ir a|continuar)|prima di continuare|voordat je (?:verder|door)gaat"
    r"|.{0,40}\bprivacy gate$|(?:cookie )?consent(?: required)?$"
)
_RETURN_PARAMETER = re.compile(
    r"next|continue|goto|then|dest(?:ination)?|service|came_from|(?:return|redirect|callback|back)"
    r"[-_]?(?:to|ur[il]|path)?|saml_?request|client_id|relaystate"
)
_FEW_WORDS = 600  # characters of prose
_ALMOST_EMPTY = 300  # characters of any text


def login_wall(answer: Answer) -> str | None:
    if not answer.chain or not (answer.is_success or answer.status in (401, 403)):
        return None
    first, last = answer.first_url, answer.url
    if first.partition(":")[2].rstrip("/") == last.partition(":")[2].rstrip("/"):
        return None
    if _is_consent(answer) and not _names_consent(first):
        kind = "consent"
    elif _is_sign_in(answer) and not _is_listed_sign_in(first):
        kind = "sign-in"
    else:
        return None
    return f"The URL redirects to a {kind} page, {last.partition('?')[0][:200]}."


@lru_cache(maxsize=8)
def _names(url: str) -> list[str]:
    """Returns the parts of the path without endings, and page names in the query, as in a wiki."""
    parts = urlsplit(url.lower())
    names = [re.split(r"[.;]", name)[0] for name in unquote(parts.path).split("/") if name]
    values = [value for key, value in parse_qsl(parts.query) if key in _NAMING_PARAMETERS]
    return names + [value.rpartition("/")[2] for value in values]


def _has_name(url: str, pattern: re.Pattern[str]) -> bool:
    return any(map(pattern.fullmatch, _names(url)))


def _names_consent(url: str) -> bool:
    return bool(_CONSENT_HOST.match(site_name(url))) or _has_name(url, _CONSENT_NAME)


def _is_listed_sign_in(url: str) -> bool:
    if _has_name(url, _SIGN_IN_NAME) or _PROVIDER.match(url):
        return True
    if names := _names(url):
        return bool(_SIGN_IN_STEP.fullmatch(names[-1]))
    return bool(_SIGN_IN_HOST.match(site_name(url)))


def _has_moved(answer: Answer) -> bool:
    """Returns True if the URL led to another page, and not only to its https, www or language."""
    first, last = answer.first_url, answer.url
    return site_name(first) != site_name(last) or plain_path(first) != plain_path(last)


def _has_return_url(answer: Answer) -> bool:
    """Returns True if the last URL says where the visitor goes afterwards."""
    last, path = urlsplit(answer.url.lower()), plain_path(answer.first_url)
    if len(path) > 1 and path in unquote(unquote(last.query)):
        return True
    return any(_RETURN_PARAMETER.fullmatch(name) for name, _ in parse_qsl(last.query))


def _is_consent(answer: Answer) -> bool:
    if _CONSENT_HOST.match(site_name(answer.url)):
        return True
    is_named, is_titled = _names_consent(answer.url), _CONSENT_TITLE.match(answer.title.lower())
    if not (is_named or is_titled) or not _has_moved(answer):
        return False
    path = plain_path(answer.first_url)
    if _has_return_url(answer) or (is_named and path and plain_path(answer.url).endswith(path)):
        return True
    has_choice = "<form" in answer.markup or "<button" in answer.markup
    # It may be a cookie policy.
    if not has_choice or answer.has_many_links or answer.prose > _FEW_WORDS:
        return False
    return "cookie" in answer.text or bool(is_named and is_titled and not answer.prose)


def _is_sign_in(answer: Answer) -> bool:
    url = answer.url
    if _PROVIDER.match(url):
        return True
    is_named, has_return_url = _has_name(url, _SIGN_IN_NAME), _has_return_url(answer)
    is_titled = any(map(_SIGN_IN_TITLE.fullmatch, _TITLE_PARTS.split(answer.title[:200].lower())))
    is_hinted = bool(_SIGN_IN_HOST.match(site_name(url))) or _has_name(url, _SIGN_IN_STEP)
    signs = sum([is_named or is_hinted, has_return_url, is_titled])
    if not (is_named or has_return_url or _has_moved(answer)):
        return False
    if has_return_url and (is_named or is_titled):
        return True
    if not signs:  # The page may be in a language that we do not know.
        return _is_bare_form(answer)
    if _PASSWORD.search(answer.markup):
        return answer.prose < _FEW_WORDS or (signs > 1 and "<article" not in answer.markup)
    if signs > 1 and _USER_NAME.search(answer.markup):  # The password is asked for next.
        return answer.prose < _FEW_WORDS
    return (is_named or signs > 1) and len(answer.text) < _ALMOST_EMPTY  # A script draws the form.


def _is_bare_form(answer: Answer) -> bool:
    if len(answer.body) > 16_000 or b"password" not in answer.body or not plain_path(answer.url):
        return False
    if _has_name(answer.url, _SIGN_UP_NAME):
        return False
    return len(_PASSWORD.findall(answer.markup)) == 1 and len(answer.text) < _ALMOST_EMPTY
