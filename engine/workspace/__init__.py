"""One server's work on a workspace, which other servers may share.

`serving.Workspace` starts runs and takes submissions, and `jobs` evaluates them. `server_locks`
tells which servers are alive, and `deletion` removes a run.
"""
