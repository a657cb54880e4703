"""Settings for Sphinx, which `make docs` runs."""

import uelm
from uelm.cli.app import _app

project = "uelm"
release = uelm.__version__

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]
templates_path = ["_templates"]
myst_heading_anchors = 3
default_role = "py:obj"  # so that `fit` in a docstring is a link
autodoc_typehints = "none"  # The docstrings give the types.
napoleon_use_ivar = True
napoleon_use_rtype = False
strip_signature_backslash = True  # which keeps the underscore of `classes_`
smartquotes = False  # They would turn the two hyphens of a flag into a dash.

html_theme = "furo"
html_title = f"uelm {release}"
html_static_path = ["_static"]
html_css_files = ["manual.css"]
html_show_copyright = False
html_copy_source = False
toc_object_entries_show_parents = "hide"

FLAGS_MARK = "<!-- The site has each command's flags here. -->"


def flags_as_markdown() -> str:
    """The text of each command's --help. A long list of flags is given only the first time."""
    text = _app().generate_docs("markdown", heading_level=1)
    paragraphs = []
    first_command = {}
    for paragraph in text[text.index("## uelm ") :].split("\n\n"):
        if paragraph.startswith("## "):
            command = paragraph.removeprefix("## ")
        if paragraph.count("\n* ") > 4 and first_command.setdefault(paragraph, command) != command:
            first = first_command[paragraph]
            paragraph = f"As in [{first}](#{first.replace(' ', '-')})."
        paragraphs.append(paragraph)
    return "\n\n".join(paragraphs)


def insert_flags(app, page: str, source: list[str]) -> None:
    if FLAGS_MARK in source[0]:
        source[0] = source[0].replace(FLAGS_MARK, flags_as_markdown())


def setup(app) -> None:
    app.connect("source-read", insert_flags)
