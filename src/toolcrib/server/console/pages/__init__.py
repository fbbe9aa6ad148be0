"""One file a section. Each has a `pages` table, which says who may open what."""
