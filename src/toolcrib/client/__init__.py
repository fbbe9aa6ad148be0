"""A registry on another machine, reached through its REST API. `connect` makes one."""
