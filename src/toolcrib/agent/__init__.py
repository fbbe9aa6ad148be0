"""The agent loop, and the model APIs that it runs on."""
