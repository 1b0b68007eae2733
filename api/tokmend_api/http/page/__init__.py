"""The web page. The server renders each view, and the page's script shows it and calls /v1."""
