"""What the tests share: a relay to start, clients to call it, and a server to play."""
