"""Spans of runs, model requests and tool calls, sent where the settings say. Imported only when on."""
