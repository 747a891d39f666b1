"""What runs inside a runtime. It needs only pytest and NumPy, on Python 3.10 or later."""
