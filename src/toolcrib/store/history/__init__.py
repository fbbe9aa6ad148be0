"""What the policy looks back on: conversations' logs, their labels, and spending."""
