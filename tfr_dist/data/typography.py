"""One spelling for text that differs only in how it was typeset.

Saved models rely on these rules: other rules need another stored setting in the views.
"""

import unicodedata

import regex

PLAIN = {
    **dict.fromkeys("\u2018\u2019\u201a\u201b\u2039\u203a\u2032\u2035\u02b9\u02bc\u00b4", "'"),
    **dict.fromkeys("\u201c\u201d\u201e\u201f\u00ab\u00bb\u2033\u2036\u02ba", '"'),
    **dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2015\u2212\u2043", "-"),
    **dict.fromkeys("\u0085\u2028\u2029", "\n"),
    "\u1680": " ",  # the one space that NFKC leaves
    "\u2044": "/",
    "\u2122": "(TM)",  # NFKC would join it to the name before it
}
# The second kind is invisible: zero-width spaces and joiners, soft hyphens, marks of direction and the like.
VARIANT = regex.compile(rf"[{''.join(PLAIN)}\p{{Default_Ignorable_Code_Point}}]")


def normalised(document: str) -> str:
    """In Unicode's NFKC, with plain quotes, dashes and line ends, and nothing invisible."""
    if not document.isascii():
        # NFKC takes some of the variants apart, and makes others.
        plain = _plain(document)
        document = (
            plain
            if unicodedata.is_normalized("NFKC", plain)
            else _plain(unicodedata.normalize("NFKC", plain))
        )
    return document.replace("\r\n", "\n").replace("\r", "\n")


def _plain(document: str) -> str:
    return VARIANT.sub(lambda found: PLAIN.get(found[0], ""), document)
