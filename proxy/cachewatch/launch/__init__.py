"""`cachewatch run`: points a command at a proxy of its own, and looks after it until it exits."""
