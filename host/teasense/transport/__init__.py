"""Connections: serial ports and MQTT brokers."""
