"""python -m manual [serve]"""

import argparse
import sys

from manual import reference, site

parser = argparse.ArgumentParser(description="Rewrite the reference pages, and build the site.")
parser.add_argument("action", nargs="?", choices=["build", "serve"], default="build")
action = parser.parse_args().action

for path, text in reference.pages().items():
    (site.ROOT / path).write_text(text)
settings = site.gather(site.ROOT / "build/manual")
sys.exit(site.serve(settings) if action == "serve" else site.build(settings))
