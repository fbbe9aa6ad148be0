# What the conformance suite is expected to fail. An entry that starts to pass fails the test too.
server:
  # Logging and sampling are deprecated, and not offered.
  - logging-set-level
  - tools-call-with-logging
  - tools-call-sampling
