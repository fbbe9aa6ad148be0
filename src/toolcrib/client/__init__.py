"""A registry on another machine, reached through its REST API. `registry.connect` makes one."""
