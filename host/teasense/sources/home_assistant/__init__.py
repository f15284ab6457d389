"""Home Assistant as a live source, through its WebSocket API."""
