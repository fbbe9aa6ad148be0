"""What the policy looks back on: conversations' logs, and spending."""
