"""The sessions' logs on disk (`jsonl`), and the `index` of which sessions exist."""
