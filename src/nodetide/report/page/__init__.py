"""The live page.

The `board` is told of each Plan, which costs nothing. Only when a browser asks are its `tables` of rows
made, on a thread, and `excerpts` cuts from them what one screen needs. `static/` draws that.

A new section is a function that gives rows, named in `tables.py`, and an entry in `static/sections.js`.
"""
