"""Which tools there are, in which versions, groups and scenes."""
