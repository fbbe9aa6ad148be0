# What the conformance suite is expected to fail. An entry that starts to pass fails the test too.
server:
  # A tools server has no resources, prompts or completion, and declares none.
  - completion-complete
  - resources-list
  - resources-read-text
  - resources-read-binary
  - resources-templates-read
  - resources-subscribe
  - resources-unsubscribe
  - prompts-list
  - prompts-get-simple
  - prompts-get-with-args
  - prompts-get-embedded-resource
  - prompts-get-with-image

  # Logging and sampling are deprecated, and not offered.
  - logging-set-level
  - tools-call-with-logging
  - tools-call-sampling

  # These want forms with defaults and choices. The server's one question, whether to run a call, has no fields.
  - elicitation-sep1034-defaults
  - elicitation-sep1330-enums
