"""The same crawl on several processes or machines."""
