"""One agent: its loop, the request that it sends, its models and its tools. It knows no tree."""
