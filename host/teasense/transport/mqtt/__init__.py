"""MQTT broker addresses, connections, topics and device IDs."""
