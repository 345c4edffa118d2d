"""The declarations of the jobs: what each keeps in Redis, and how that is maintained.

A job is one result of a dataflow, with its own cursors. Each module here that has a function
`jobs(settings)` adds built-in jobs; `registry` finds them, so there is no list to extend.
"""
