"""The `expect_...` evaluators, which judge a whole run by its trace."""
