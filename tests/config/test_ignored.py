"""Each of Scrapy's settings and `meta` keys works, or is named in one notice."""

import re
from pathlib import Path

import pytest
import scrapy

from crawlerproj.addon import prepare_settings
from crawlerproj.config import ignored
from crawlerproj.config.components import check_typed
from crawlerproj.config.limits import limits_from
from crawlerproj.config.options import OPTIONS, SCRAPY_NAMES
from crawlerproj.model.exits import UsageError
from tests.support.crawling import project_settings

# Read by a component of Scrapy's that stays in place, or by ours in its stead.
WORKING = """
    ADDONS ASYNCIO_EVENT_LOOP AUTOTHROTTLE_DEBUG AWS_ACCESS_KEY_ID AWS_ENDPOINT_URL
    AWS_MAX_POOL_CONNECTIONS AWS_REGION_NAME AWS_SECRET_ACCESS_KEY AWS_SESSION_TOKEN AWS_USE_SSL
    AWS_VERIFY BOT_NAME CLOSESPIDER_PAGECOUNT_NO_ITEM CLOSESPIDER_TIMEOUT_NO_ITEM COMMANDS_MODULE
    COMPRESSION_ENABLED CONCURRENT_ITEMS COOKIES_ENABLED DEFAULT_DROPITEM_LOG_LEVEL
    DEFAULT_ITEM_CLASS DOWNLOADER_CLIENT_TLS_CIPHERS DOWNLOADER_CLIENT_TLS_METHOD
    DOWNLOADER_MIDDLEWARES DOWNLOADER_MIDDLEWARES_BASE DOWNLOAD_BIND_ADDRESS
    DOWNLOAD_FAIL_ON_DATALOSS DOWNLOAD_HANDLERS DOWNLOAD_HANDLERS_BASE DOWNLOAD_TLS_MAX_VERSION
    DOWNLOAD_TLS_MIN_VERSION DOWNLOAD_WARNSIZE EDITOR EXTENSIONS EXTENSIONS_BASE FEEDS
    FEED_EXPORTERS FEED_EXPORTERS_BASE FEED_EXPORT_BATCH_ITEM_COUNT FEED_EXPORT_ENCODING
    FEED_EXPORT_FIELDS FEED_EXPORT_INDENT FEED_FORMAT FEED_STORAGES FEED_STORAGES_BASE
    FEED_STORAGE_FTP_ACTIVE FEED_STORAGE_GCS_ACL FEED_STORAGE_S3_ACL FEED_STORE_EMPTY FEED_TEMPDIR
    FEED_URI FEED_URI_PARAMS FILES_STORE FILES_STORE_GCS_ACL FILES_STORE_S3_ACL FTP_PASSIVE_MODE
    FTP_PASSWORD FTP_USER GCS_PROJECT_ID HTTPAUTH_DOMAIN HTTPAUTH_PASS HTTPAUTH_USER
    HTTPCACHE_ALWAYS_STORE HTTPCACHE_DBM_MODULE HTTPCACHE_DIR HTTPCACHE_ENABLED
    HTTPCACHE_EXPIRATION_SECS HTTPCACHE_GZIP HTTPCACHE_IGNORE_HTTP_CODES HTTPCACHE_IGNORE_MISSING
    HTTPCACHE_IGNORE_RESPONSE_CACHE_CONTROLS HTTPCACHE_IGNORE_SCHEMES HTTPCACHE_POLICY
    HTTPCACHE_STORAGE HTTPPROXY_ENABLED IMAGES_STORE IMAGES_STORE_GCS_ACL IMAGES_STORE_S3_ACL
    ITEM_PIPELINES ITEM_PIPELINES_BASE LOG_COLOR LOG_DATEFORMAT LOG_ENABLED LOG_ENCODING LOG_FILE
    LOG_FILE_APPEND LOG_FORMAT LOG_FORMATTER LOG_INSTALL_ROOT_HANDLER LOG_SHORT_NAMES LOG_STDOUT
    LOG_VERSIONS MAIL_FROM MAIL_HOST MAIL_PASS MAIL_PORT MAIL_SSL MAIL_TLS MAIL_USER
    MEMDEBUG_ENABLED MEMUSAGE_CHECK_INTERVAL_SECONDS MEMUSAGE_ENABLED MEMUSAGE_LIMIT_MB
    MEMUSAGE_NOTIFY_MAIL MEMUSAGE_WARNING_MB NEWSPIDER_MODULE PERIODIC_LOG_DELTA PERIODIC_LOG_STATS
    PERIODIC_LOG_TIMING_ENABLED RANDOMIZE_DOWNLOAD_DELAY REACTOR_THREADPOOL_MAXSIZE
    REMOTE_CONTROL_ENABLED REMOTE_CONTROL_JOBS_DIR REMOTE_CONTROL_OUTPUT_MAX_BYTES
    REMOTE_CONTROL_TIMEOUT_DEFAULT REMOTE_CONTROL_TIMEOUT_MAX REMOTE_CONTROL_TRACEBACK_MAX_BYTES
    REQUEST_FINGERPRINTER_CLASS RETRY_EXCEPTIONS ROBOTSTXT_USER_AGENT SCHEDULER_DEBUG
    SCRAPER_SLOT_MAX_ACTIVE_SIZE SPIDER_CONTRACTS SPIDER_CONTRACTS_BASE SPIDER_LOADER_CLASS
    SPIDER_LOADER_WARN_ONLY SPIDER_MIDDLEWARES SPIDER_MIDDLEWARES_BASE SPIDER_MODULES
    STATSMAILER_RCPTS STATS_CLASS STATS_DUMP TELNETCONSOLE_ENABLED TELNETCONSOLE_HOST
    TELNETCONSOLE_PASSWORD TELNETCONSOLE_PORT TELNETCONSOLE_USERNAME TEMPLATES_DIR
    TWISTED_REACTOR_ENABLED WARN_ON_GENERATOR_RETURN_VALUE
"""
# Where another value cannot work, it is refused in one sentence.
GUARDED = "DOWNLOADER FORCE_CRAWLER_PROCESS ITEM_PROCESSOR SCHEDULER TWISTED_REACTOR"
WORKING_META = """
    allow_offsite bindaddress cache_timestamp cached_response depth dont_cache dont_retry
    download_fail_on_dataloss download_latency download_maxsize download_timeout download_warnsize
    ftp_local_filename ftp_passive ftp_password ftp_user http_auth_domain http_pass http_user
    is_secure is_start_request max_retry_times proxy redirect_reasons redirect_times redirect_ttl
    redirect_urls retry_times rule verbatim_url
"""


def test_every_setting_of_the_installed_scrapy_is_accounted_for_once():
    names = list({*WORKING.split(), *GUARDED.split(), *SCRAPY_NAMES & OPTIONS.keys()})
    names += [*ignored.SETTINGS, *ignored.HANDLER_SETTINGS, *ignored.LIST_SETTINGS]
    names += ignored.SCHEDULER_SETTINGS
    assert sorted(names) == sorted(SCRAPY_NAMES)


def test_every_meta_key_of_the_installed_scrapy_is_accounted_for_once():
    use = re.compile(r'meta(?:\.(?:get|pop|setdefault)\(|\[)\s*"([a-z]\w+)"|"(\w+)" in \S*meta\b')
    source = "".join(path.read_text() for path in Path(scrapy.__file__).parent.rglob("*.py"))
    read = {key for pair in use.findall(source) for key in pair if key[:1].isalpha()}
    keys = [*WORKING_META.split(), *ignored.META, *ignored.LIST_META, *ignored.ROW_META]
    assert sorted(keys) == sorted(read)


@pytest.mark.parametrize(
    ("given", "is_list", "named"),
    [
        ({}, True, []),
        ({}, False, []),
        ({"REFERER_ENABLED": True, "DNS_TIMEOUT": 5}, True, ["DNS_TIMEOUT", "REFERER_ENABLED"]),
        ({"REFERER_ENABLED": True, "REPORT_FILE": "x"}, False, ["REPORT_FILE"]),
        ({"REPORT_FILE": "x", "COMMANDS_MODULE": ""}, False, []),
        ({"DNS_TIMEOUT": 5, "DOWNLOAD_HANDLERS": {"https": "own.Handler"}}, False, []),
    ],
)
def test_only_what_was_given_in_vain_gets_a_notice(given, is_list, named):
    notices = ignored.notices_for(project_settings(**given), is_list)
    assert [notice.split()[0] for notice in notices] == named


async def test_a_run_gives_each_notice_once(serve, crawl, capfd, caplog):
    class Meddler:
        def process_request(self, request):
            request.meta["dont_redirect"] = True

    urls = [serve().url("/hops/2")]
    options = {"HTTPERROR_ALLOWED_CODES": "404", "AUTOTHROTTLE_DEBUG": 1}
    await crawl(urls, DOWNLOADER_MIDDLEWARES={Meddler: 1}, LOG_LEVEL="WARNING", **options)
    shown = capfd.readouterr().err
    assert shown.count("HTTPERROR_ALLOWED_CODES has no effect") == 1
    assert len(re.findall(r"slot: 127.1.0.1 \| conc: 1 \| delay: *\d+ ms", shown)) == 4
    assert caplog.text.count("meta key dont_redirect has no effect") == 1


@pytest.mark.parametrize(
    ("given", "jitter"),
    [
        ({}, 0),
        ({"RANDOMIZE_DOWNLOAD_DELAY": "1"}, 0.5),
        ({"RANDOMIZE_DOWNLOAD_DELAY": "1", "DOWNLOAD_DELAY_JITTER": 0.2}, 0.2),
        ({"RANDOMIZE_DOWNLOAD_DELAY": "0", "DOWNLOAD_DELAY_JITTER": 0.2}, 0),
    ],
)
def test_either_setting_varies_the_delay(given, jitter):
    settings = project_settings(**given)
    prepare_settings(settings, is_list=True)
    assert limits_from(settings).host.jitter == jitter


def test_a_near_miss_is_refused_unless_a_users_component_may_read_it():
    class Pipeline:
        setting = "LINK_FILE"

    check_typed(project_settings(REPORT_TITLE="x"))
    settings = project_settings(LINK_FILE="x", ITEM_PIPELINES={Pipeline: 1})
    check_typed(settings)
    [notice] = ignored.notices_for(settings, is_list=True)
    assert "no setting LINK_FILE. Did you mean LINKS_FILE?" in notice
    for name in ("LINK_FILE", "REPORT_FIEL", "CONCURRENT_REQUESTS_PER_HOST", "rate_limit"):
        with pytest.raises(UsageError, match="Did you mean"):
            check_typed(project_settings(**{name: 1}))
