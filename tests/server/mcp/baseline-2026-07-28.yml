# What the conformance suite is expected to fail. An entry that starts to pass fails the test too.
server:
  # These need a tool that asks the client for sampling or roots, both deprecated. No tool here can.
  - input-required-result-basic-sampling
  - input-required-result-basic-list-roots
  - input-required-result-multiple-input-requests
  - input-required-result-capability-check
  - server-stateless:sep-2575-server-rejects-undeclared-capability
  - server-stateless:sep-2575-missing-capability-http-400

  # The server asks one thing only, once a call: whether to run it. A handler cannot ask its own questions.
  # Wants a question under the key "user_name".
  - input-required-result-basic-elicitation
  # Wants two questions, one after the other.
  - input-required-result-multi-round
  # Answers "user_name" unasked and expects a result. A confirmation counts only once it has been asked for.
  - input-required-result-ignore-extra-params
  # Wants an upstream's prompt to ask a question.
  - input-required-result-non-tool-request
