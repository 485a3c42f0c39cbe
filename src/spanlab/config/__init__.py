"""The configuration file, and where the store is."""

from spanlab.config.files import find_config, home_folder
from spanlab.config.locations import default_folder, find_store, is_url, private_folder, store_folder
from spanlab.config.settings import Config, load_config

__all__ = [
    "Config",
    "default_folder",
    "find_config",
    "find_store",
    "home_folder",
    "is_url",
    "load_config",
    "private_folder",
    "store_folder",
]
