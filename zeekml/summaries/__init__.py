"""What each relation and host has done lately. Nothing here knows of scores or notices."""
