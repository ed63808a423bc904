"""Measuring: experiments, running, scoring, results, statistics and the gate."""
