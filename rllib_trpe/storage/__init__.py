"""Files and directories, on a local disk or behind a URI. Nothing here imports Ray."""
