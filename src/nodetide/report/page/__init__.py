"""The live page.

`PageState` is told of each Plan, which costs nothing. Only when a browser asks are the `tables` made, on a
thread, and the `Paginator` cuts from them what one screen needs. `static/` draws that.

A new section is a function that gives rows, named in `tables.py`, and an entry in `static/sections.js`.
"""
