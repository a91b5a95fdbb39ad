"""Decisions, pure where possible: authority, tree limits, budgets, approval, redaction, sandbox, trust."""
