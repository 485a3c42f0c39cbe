"""Shows the dashboard to the person who started it."""

import threading
import webbrowser
from urllib.parse import urlencode

from spanlab.store import Selection


def first_address(url: str, selection: Selection) -> str:
    """The overview or, when the command line gave filters, the traces that match them."""
    url = url.replace("//0.0.0.0:", "//127.0.0.1:").replace("//[::]:", "//[::1]:")
    if selection == Selection():
        return f"{url}/"
    from spanlab.reports.html.export import filters_of

    return f"{url}/traces?{urlencode(filters_of(selection))}"


def open_browser(address: str) -> None:
    """On a thread, because a terminal's browser does not return until it is closed.

    The address never carries the token: other users of the machine can read a browser's arguments.
    """
    threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
