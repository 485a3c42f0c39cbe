"""Credentials, users' own patterns and, on request, all content, taken out before anything is written or sent."""

from spanlab.redaction.redactor import Redactor

__all__ = ["Redactor"]
