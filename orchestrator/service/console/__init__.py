"""The console: pages for starting, watching and deciding runs in a browser.

The server renders whole pages, with the report's templates and from the same model of a run. A page asks for itself
again, the server answers as soon as it would look different, and the browser patches in the difference. All state is
in the store or in the address, so a reload or a restart loses nothing.
"""
