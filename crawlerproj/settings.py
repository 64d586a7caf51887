"""Where this project differs from Scrapy's defaults. docs/settings.md lists every setting."""

from scrapy.settings import BaseSettings, default_settings

from crawlerproj import __version__
from crawlerproj.config import feeds

BOT_NAME = "crawlerproj"
SPIDER_MODULES = ["crawlerproj.spiders"]
NEWSPIDER_MODULE = "crawlerproj.spiders"
COMMANDS_MODULE = "crawlerproj.commands"
ADDONS = {"crawlerproj.addon.Addon": 0}
ASYNCIO_EVENT_LOOP = "uvloop.Loop"

USER_AGENT = f"crawlerproj/{__version__}"
ROBOTSTXT_OBEY = True

CONCURRENT_REQUESTS = 128
CONCURRENT_REQUESTS_PER_DOMAIN = 4
DOWNLOAD_DELAY_JITTER = 0  # This makes DOWNLOAD_DELAY a floor.
AUTOTHROTTLE_ENABLED = True
AUTOTHROTTLE_START_DELAY = 0
AUTOTHROTTLE_TARGET_CONCURRENCY = 2
RETRY_TIMES = 3

DOWNLOAD_TIMEOUT = 30
DOWNLOAD_MAXSIZE = 10 * 1024 * 1024
DOWNLOAD_VERIFY_CERTIFICATES = True
# A page must not lead a spider to file:// and the like, even if it sets DOWNLOAD_HANDLERS.
DOWNLOAD_HANDLERS_BASE = BaseSettings(
    default_settings.DOWNLOAD_HANDLERS_BASE | dict.fromkeys(("data", "file", "ftp", "s3")),
    "default",
)

# Both would listen on a port.
TELNETCONSOLE_ENABLED = False
REMOTE_CONTROL_ENABLED = False

FEED_EXPORT_ENCODING = "utf-8"
FEED_EXPORTERS = feeds.OWN_FORMATS
