def taking(hint):
    """The function `take`, which returns its one parameter, of this type."""

    def take(value: hint):
        return value

    return take
