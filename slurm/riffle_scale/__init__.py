"""The scaling benchmark, riffle-scale. It needs only the standard library and the `riffle` command.

A sweep runs `riffle run` at each point of a plan: a job size, an engine and a shuffle. It keeps
each result as a file in its folder, so it can go on after an interruption. `options` parses the
command line and `main` dispatches it. `sweep` measures, and `results` reports, through
`caveats`, `figures`, `plots` and `page`. `storage` and `model` serve the commands that need no
cluster.
"""
