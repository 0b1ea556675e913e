"""Sphinx's settings. Build with ``sphinx-build -W doc doc/_build/html``."""

from typing import Any

import bayesreg

project = "bayesreg"
release = bayesreg.__version__

extensions = [
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "numpydoc",
    "matplotlib.sphinxext.plot_directive",
    "sphinx_gallery.gen_gallery",
]
templates_path = ["_templates"]
exclude_patterns = ["_build", "_templates"]

autodoc_typehints = "none"  # the docstrings give the types
numpydoc_show_class_members = False  # the class template lists them
toc_object_entries_show_parents = "hide"

plot_formats = [("png", 100)]
plot_html_show_formats = False
plot_html_show_source_link = False

sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "auto_examples",
    "filename_pattern": r"\.py$",
    "within_subsection_order": "ExampleTitleSortKey",
    "capture_repr": (),
    "download_all_examples": False,
    "remove_config_comments": True,
    "write_computation_times": False,
}

html_theme = "pydata_sphinx_theme"
html_title = "bayesreg"
html_show_copyright = False
html_show_sourcelink = False
html_sidebars = {"index": []}


def unlink_inherited(app: Any, environment: Any, reference: Any, text: Any) -> Any:
    """Inherited docstrings link into scikit-learn's manual. Keep the words without the link."""
    return text if "docstring of sklearn." in (reference.source or "") else None


def setup(app: Any) -> None:
    app.connect("missing-reference", unlink_inherited)
