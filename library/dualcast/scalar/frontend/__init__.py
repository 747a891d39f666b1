"""Compiles Python to the IR, for scalar functions and kernels alike.

It is an interpreter of Python's syntax. What is known now is worked out now, with Python's own
values; what is not is a Symbol, on which arithmetic writes IR. Helpers are therefore inlined, and
tuples, records, views and duals exist only here.
"""
