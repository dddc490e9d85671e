"""Fails if a Markdown page under a folder links to a file or a heading that is not there."""

import re
import sys
from pathlib import Path


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


broken = []
for page in Path(sys.argv[1]).rglob("*.md"):
    for file, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", page.read_text()):
        target = page.parent / file if file else page
        if not target.exists() or anchor and anchor not in anchors(target):
            broken.append(f"{page}: {file}#{anchor} leads nowhere")
sys.exit("\n".join(broken) or None)
