"""Prints the public API, one declaration a line, from the pages that rustdoc wrote into a folder."""

import html
import re
import sys
from pathlib import Path

HEADER = re.compile(r'<h([34]) class="code-header">(.*?)</h\1>', re.S)
DECLARATION = re.compile(r'<pre class="rust item-decl">(.*?)</pre>', re.S)
# Which other automatic traits exist depends on the compiler.
AUTOMATIC = re.compile(r"\b(Freeze|UnsafeUnpin|Unpin|UnwindSafe|RefUnwindSafe|StructuralPartialEq) for|!S(end|ync) for")
# The alias is written out, so that a line does not depend on whether rustdoc shows it.
ENTRY = re.compile(r"(?<!type )\bEntry<('\w+), K, V>")


def text(markup):
    markup = re.sub(r"<summary.*?</summary>", "", markup, flags=re.S).replace("<div", " <div")
    words = html.unescape(re.sub(r"<[^>]*>", "", markup)).replace("\u24d8", "").split()
    line = " ".join(words).replace("( ", "(").replace(", )", ")")
    return ENTRY.sub(r"(<K as Codec>::Out<\1>, <V as Codec>::Out<\1>)", line)


def declarations(page):
    page = page.split('id="blanket-implementations"')[0]
    page = re.sub(r'<h2 id="deref-methods.*?(?=<h2 id="trait-implementations")', "", page, flags=re.S)
    for declaration in DECLARATION.findall(page):
        # Variants and trait items follow on lines of their own, so that adding one removes no line.
        line = text(declaration)
        yield line.split(" {")[0] if re.search(r"pub (enum|trait) ", line) else line
    block = ""
    for level, header in HEADER.findall(page):
        line = text(header)
        if level == "3":
            block = line
            if not AUTOMATIC.search(line):
                yield line
        elif " for " not in block or line.startswith("type "):
            yield f"{block} :: {line}" if block else line


root = Path(sys.argv[1])
lines = set()
for path in root.rglob("*.*.html"):
    item = "::".join([*path.relative_to(root).parent.parts, path.name.split(".")[1]])
    lines.update(f"{item}: {line}" for line in declarations(path.read_text(encoding="utf-8")))
print("\n".join(sorted(lines)))
