"""Pages: the templates, styles and script that the dashboard, its export and the run reports share."""

from spanlab.reports.html.comparisons import comparison_page, replay_page
from spanlab.reports.html.runs import run_page

__all__ = ["comparison_page", "replay_page", "run_page"]
