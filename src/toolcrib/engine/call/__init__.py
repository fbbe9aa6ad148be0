"""A call's values, and what is made of them."""
