# What the conformance suite is expected to fail. An entry that starts to pass fails the test too.
server:
  # Logging and sampling are deprecated, and not offered.
  - logging-set-level
  - tools-call-with-logging
  - tools-call-sampling

  # These want forms with defaults and choices. The server's one question, whether to run a call, has no fields.
  - elicitation-sep1034-defaults
  - elicitation-sep1330-enums
