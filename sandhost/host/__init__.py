"""`Host`: the evaluator, the policies and the store, put together for one user or one application."""
