"""Seeded schedules for the real tree on a virtual clock: `fakes` around it, `world` drives, `laws` judge."""
