"""A study: a grid of fits on one log, their costs, and the report of both.

`spec` reads the YAML and `plan` expands it. `engine` trains what is missing, and alone needs torch.
All that follows, from `outcomes` to `report`, reads nothing but the `results`.
"""
