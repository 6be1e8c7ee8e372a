"""The peers. These modules run in `.venv-peers`, which requirements-peers.txt describes."""
