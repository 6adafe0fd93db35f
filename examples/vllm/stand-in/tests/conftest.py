"""The two options of pytest-shard, which the stand-in's image does not have."""


def pytest_addoption(parser):
    parser.addoption("--shard-id", type=int, default=0)
    parser.addoption("--num-shards", type=int, default=1)


def pytest_collection_modifyitems(config, items):
    items[:] = items[config.option.shard_id :: config.option.num_shards]
