"""Prints how many test cases of Meson's JUnit log passed and failed."""

import sys
from xml.etree import ElementTree

outcomes = [{part.tag for part in case} for case in ElementTree.parse(sys.argv[1]).iter("testcase")]
failed = sum(bool(tags & {"failure", "error"}) for tags in outcomes)
skipped = sum("skipped" in tags for tags in outcomes)
if skipped:
    print(f"{skipped} skipped")
print(f"{len(outcomes) - failed - skipped} passed, {failed} failed")
