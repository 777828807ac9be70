"""Checking rows one at a time, in a notebook or a browser, while the interval follows."""
