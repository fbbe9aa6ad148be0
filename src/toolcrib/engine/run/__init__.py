"""The phase in which the handler runs, with the middleware, breaker and questions around it."""
