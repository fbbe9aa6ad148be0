"""Where a value came from: what `trusted` answers, and what approvers are told of it."""
