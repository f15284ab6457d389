"""Recordings from the phone apps Sensor Logger and phyphox (docs/phone.md)."""
