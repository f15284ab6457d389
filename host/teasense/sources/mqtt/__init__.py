"""A home's sensors on an MQTT broker as a live source."""
