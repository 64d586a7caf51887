"""What a worker needs to build its crawler."""

import pickle
from typing import Any, NamedTuple

from scrapy.settings import BaseSettings
from scrapy.utils.misc import load_object

from crawlerproj.cluster.batch import can_pickle
from crawlerproj.config.arguments import Arguments
from crawlerproj.engine.frontier_service import FrontierService
from crawlerproj.engine.scrapy_internals import Service
from crawlerproj.model.exits import UsageError
from crawlerproj.outputs.logs import log_level
from crawlerproj.saving.drafts import SavePlan
from crawlerproj.spiders.urls import UrlsSpider

_OF_A_WORKER: dict[str, object] = {
    "SCHEDULER": "crawlerproj.cluster.spider.WorkerScheduler",
    "ITEM_PROCESSOR": "scrapy.pipelines.ItemPipelineManager",
    "ITEM_PIPELINES_BASE": {"crawlerproj.cluster.spider.ReportPipeline": 0},
    # Only the driver needs these. The add-ons have already changed the settings that it sends.
    "ADDONS": {},
    "ITEM_PIPELINES": {},
    "EXTENSIONS": {},
    "FEEDS": {},
    "SPIDER_MODULES": [],
    "LOG_FILE": None,
}


class Job(NamedTuple):
    settings: dict[str, Any]
    arguments: Arguments
    secrets: frozenset[str]
    save_plan: SavePlan | None


def pack_job(spider: UrlsSpider) -> bytes:
    settings = _for_a_worker(spider.settings)
    for name, value in settings.items():
        if not can_pickle(value):
            raise UsageError(f"{name} cannot be pickled, so it cannot be sent to another process.")
    return pickle.dumps(Job(settings, spider.arguments, spider.secrets, spider.save_plan))


def _for_a_worker(given: BaseSettings) -> dict[str, Any]:
    settings: dict[str, Any] = {str(name): value for name, value in given.copy_to_dict().items()}
    settings |= {name: 0 for name in settings if name.startswith("CLOSESPIDER_")}
    settings["LOG_LEVEL"] = log_level(given)
    settings["RENDER_MAX_PAGES"] = max(given["RENDER_MAX_PAGES"] // given["PROCESSES"], 1)
    settings["EXTENSIONS_BASE"] = {
        "crawlerproj.cluster.service.BatchService": -1,
        "scrapy.extensions.corestats.CoreStats": 0,
        **{
            path: order
            for path, order in given["EXTENSIONS_BASE"].items()
            if order is not None and _is_other_service(load_object(path))
        },
    }
    return settings | _OF_A_WORKER


def _is_other_service(extension: type) -> bool:
    return issubclass(extension, Service) and extension is not FrontierService
