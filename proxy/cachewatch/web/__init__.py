"""The web page and the JSON API on the admin listener."""
