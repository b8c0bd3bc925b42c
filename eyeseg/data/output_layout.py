"""File and directory names in the output directory of `translate_all`."""

MANIFEST_FILE = "manifest.json"
OUTPUT_SUBDIRECTORIES = ("images", "masks")
STATE_DIRECTORY = ".progress"  # the completion log, the run's parameters and the lock files
REMOVED_DIRECTORY = ".removed"  # outputs whose input was deleted or no longer translates
