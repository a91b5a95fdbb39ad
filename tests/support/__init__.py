"""What the tests share: a real daemon, a loopback provider and a private tmux."""
