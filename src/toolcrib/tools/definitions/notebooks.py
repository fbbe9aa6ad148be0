"""Tells a notebook cell that is run again from a program that uses one name twice."""

import sys


def current_cell() -> object | None:
    """Stands for this one run of an IPython cell. None outside any."""
    ipython = sys.modules.get("IPython")  # A notebook has imported it.
    shell = ipython.get_ipython() if ipython else None
    cell: object | None = shell.displayhook.exec_result if shell else None
    return cell
