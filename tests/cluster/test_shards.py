"""`shard=i/n` splits a list by host."""


async def test_shards_hold_each_line_once_and_each_host_whole(serve, crawl):
    web = serve(hosts=12)
    lines = [web.url(f"/{number}", number % 12) for number in range(36)] + ["no url"]
    shards = [await crawl(lines, shard=f"{number}/3") for number in range(3)]
    assert sorted(line for shard in shards for line in shard.column("line")) == list(range(1, 38))
    hosts = [{(line - 1) % 12 for line in shard.column("line") if line < 37} for shard in shards]
    assert sum(map(len, hosts)) == 12
    assert 37 in shards[0].column("line")
    assert len(web.pages) == 36


async def test_a_host_has_one_shard_in_any_spelling_and_in_every_version(crawl):
    lines = ["http://a.test/", "https://A.TEST:8443/x", "a.test/y", "b.test", "c.test", "d.test"]
    shards = [await crawl(lines, shard=f"{number}/3", DRY_RUN=1) for number in range(3)]
    assert [shard.column("line") for shard in shards] == [[5, 6], [1, 2, 3], [4]]


async def test_an_empty_shard_is_no_failure(serve, crawl):
    lines = [serve().url()]
    shards = [await crawl(lines, shard=f"{number}/2") for number in range(2)]
    assert sorted((len(shard.rows), shard.code) for shard in shards) == [(0, 0), (1, 0)]
