"""Shows the dashboard to the person who started it."""

import threading
import webbrowser
from urllib.parse import urlencode

from spanlab.store import Selection


def first_address(url: str, selection: Selection) -> str:
    """The overview or, when the command line gave filters, the traces that match them."""
    if selection == Selection():
        return f"{url}/"
    from spanlab.reports.html.export import filters_of

    return f"{url}/traces?{urlencode(filters_of(selection))}"


def open_browser(address: str, token: str | None) -> None:
    """On a thread, because a terminal's browser does not return until it is closed."""
    signed_in = f"{address}{'&' if '?' in address else '?'}{urlencode({'token': token})}" if token else address
    threading.Thread(target=webbrowser.open, args=[signed_in], daemon=True).start()
