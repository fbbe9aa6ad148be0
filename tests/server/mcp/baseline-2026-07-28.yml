# What the conformance suite is expected to fail. An entry that starts to pass fails the test too.
server:
  # These need a tool that asks the client for sampling or roots, both deprecated. No tool here can.
  - input-required-result-basic-sampling
  - input-required-result-basic-list-roots
  - input-required-result-multiple-input-requests
  - input-required-result-capability-check
  - server-stateless:sep-2575-server-rejects-undeclared-capability
  - server-stateless:sep-2575-missing-capability-http-400
