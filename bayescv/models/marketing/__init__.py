"""The media-mix model of pymc-marketing."""
