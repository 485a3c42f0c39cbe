from tests.support.tracing import untraced_afterwards  # noqa: F401
