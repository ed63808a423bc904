"""Data sets, model sources, protocols, the runner, results, statistics, the gate and training."""
