"""freshctr's own jobs. These modules run in the environment that started the benchmarks."""
