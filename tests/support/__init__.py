"""Real parts that tests and benchmarks share: a board on a pty, a daemon process and a Mosquitto broker."""
