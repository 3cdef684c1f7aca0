"""Statistics on arrays. Nothing here knows a model. Draws run along the last axis."""
