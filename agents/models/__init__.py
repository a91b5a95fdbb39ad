"""Models behind one port (`port`): LiteLLM, scripts, and the retries that they share."""
