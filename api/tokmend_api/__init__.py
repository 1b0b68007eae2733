"""The front doors: HTTP routes, web page and command line."""
