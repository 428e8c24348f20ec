from dice_hf.auditing.module import AuditMetric  # noqa: F401
