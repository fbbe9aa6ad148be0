"""Where calls run. `flow.py` takes each through its phases: prepare, decide, start, run and finish."""
