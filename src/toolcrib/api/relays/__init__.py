"""A call that another agent framework makes, through an adapter or a guarded function.

Each framework's module is imported only once that framework is running.
"""
