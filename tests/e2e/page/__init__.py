"""The web page in real Chromium. As a package, its files share one daemon."""
