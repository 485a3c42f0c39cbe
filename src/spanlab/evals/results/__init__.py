"""What a run's scores add up to: totals, gates, budgets, baselines and the stored record."""
