"""Array, `bind` and the interpreters that it dispatches to."""
