"""The daemon, reached from elsewhere: bearer tokens, the WebSocket and stdio gateways, and SSH."""
